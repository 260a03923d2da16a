# Dividing complex tensors gives `float32`, and loses the imaginary part.
import torch
import torch_xla

def fn(a, b):
    return a / b

def run(f, device):
    s0 = torch.tensor([complex(-1.115, 0.0), complex(-0.3856, 0.0)]).to(device)
    s1 = torch.tensor([complex(11.0, 0.0)]).to(device)
    args = (s0[:], s1[:])
    result = f(*args)
    return result.dtype

expected, actual = run(fn, "cpu"), run(fn, "xla")
assert actual == expected, f"{actual=}\n{expected=}"
