# `amax()` with no dim reduces nothing.
import torch
import torch_xla

def fn(a):
    return a.amax()

def run(f, device):
    s0 = torch.tensor([1.0, 2.0]).to(device)
    args = (s0[:],)
    result = f(*args)
    return result.shape

expected, actual = run(fn, "cpu"), run(fn, "xla")
assert actual == expected, f"{actual=}\n{expected=}"
