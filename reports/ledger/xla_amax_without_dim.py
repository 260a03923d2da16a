# `amax()` with no dim reduces nothing.
import torch
import torch_xla

def fn(a):
    v0 = a.amax()
    return v0

def run(f, device):
    s0 = torch.arange(1.0, 3).to(device)
    args = (s0[:],)
    result = f(*args)
    return result.shape

expected = run(fn, "cpu")
actual = run(fn, "xla")
assert actual == expected, (actual, expected)
