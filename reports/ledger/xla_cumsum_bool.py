# `cumsum` of a `bool` or `uint8` tensor keeps that dtype, so the sums are wrong.
import torch
import torch_xla

def fn(a):
    v0 = a.cumsum(0)
    return v0

def run(f, device):
    s0 = (torch.arange(1, 3) * 5 % 11 % 2 == 0).to(device)
    args = (s0[:],)
    result = f(*args)
    return result.dtype

expected = run(fn, "cpu")
actual = run(fn, "xla")
assert actual == expected, (actual, expected)
