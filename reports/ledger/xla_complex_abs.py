# `abs` of a complex tensor stays complex.
import torch
import torch_xla

def fn(a):
    return a.abs()

def run(f, device):
    s0 = torch.tensor([complex(1.0, 0.0), complex(2.0, 0.0)]).to(device)
    args = (s0[:],)
    result = f(*args)
    return result.dtype

expected, actual = run(fn, "cpu"), run(fn, "xla")
assert actual == expected, f"{actual=}\n{expected=}"
