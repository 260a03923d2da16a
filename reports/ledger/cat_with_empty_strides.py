# `cat` of an empty and a permuted tensor stays permuted.
import torch

def fn(a, b):
    v0 = torch.cat([a, b], dim=1)
    return v0

def make_inputs():
    a = torch.arange(1.0, 1)
    b = torch.arange(11.0, 15).view(2, 2).t()
    return (a, b)

def run(f):
    args = make_inputs()
    result = f(*args)
    return [s for n, s in zip(result.shape, result.stride()) if n > 1]

expected = run(fn)
actual = run(torch.compile(fn))
assert actual == expected, (actual, expected)
