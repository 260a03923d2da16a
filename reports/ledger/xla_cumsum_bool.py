# `cumsum` of a `bool` or `uint8` tensor keeps that dtype, so the sums are wrong.
import torch
import torch_xla

def fn(a):
    return a.cumsum(0)

def run(f, device):
    s0 = torch.tensor([False, True]).to(device)
    args = (s0[:],)
    result = f(*args)
    return result.dtype

expected, actual = run(fn, "cpu"), run(fn, "xla")
assert actual == expected, f"{actual=}\n{expected=}"
