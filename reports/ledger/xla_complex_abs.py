# `abs` of a complex tensor stays complex.
import torch
import torch_xla

def fn(a):
    v0 = a.abs()
    return v0

def run(f, device):
    s0 = torch.arange(1, 3).to(torch.complex64).to(device)
    args = (s0[:],)
    result = f(*args)
    return result.dtype

expected = run(fn, "cpu")
actual = run(fn, "xla")
assert actual == expected, (actual, expected)
