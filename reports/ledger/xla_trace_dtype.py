# `trace` of a `uint8` matrix stays `uint8`.
import torch
import torch_xla

def fn(a):
    v0 = torch.trace(a)
    return v0

def run(f, device):
    s0 = torch.arange(1, 3).to(torch.uint8).to(device)
    args = (s0.view(2, 1),)
    result = f(*args)
    return result.dtype

expected = run(fn, "cpu")
actual = run(fn, "xla")
assert actual == expected, (actual, expected)
