# `trace` of a `uint8` matrix stays `uint8`.
import torch
import torch_xla

def fn(a):
    return torch.trace(a)

def run(f, device):
    s0 = torch.tensor([1, 2], dtype=torch.uint8).to(device)
    args = (s0.view(2, 1),)
    result = f(*args)
    return result.dtype

expected, actual = run(fn, "cpu"), run(fn, "xla")
assert actual == expected, f"{actual=}\n{expected=}"
