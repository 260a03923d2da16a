# A 0-dim `float64` bound makes `clamp` of `float32` return `float64`.
import torch
import torch_xla

def fn(a, b):
    return a.clamp(b)

def run(f, device):
    s0 = torch.tensor([1.0, 2.0]).to(device)
    s1 = torch.tensor([11.0], dtype=torch.float64).to(device)
    args = (s0[:], s1[0])
    result = f(*args)
    return result.dtype

expected, actual = run(fn, "cpu"), run(fn, "xla")
assert actual == expected, f"{actual=}\n{expected=}"
