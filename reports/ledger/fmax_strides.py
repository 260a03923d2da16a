# `fmax` and `fmin` take their layout from the other operand.
import torch

def fn(a, b):
    v0 = torch.fmax(a, b)
    return v0

def make_inputs():
    a = torch.arange(1.0, 5).view(2, 2)
    b = torch.arange(11.0, 15).view(2, 2).t()
    return (a, b)

def run(f):
    args = make_inputs()
    result = f(*args)
    return [s for n, s in zip(result.shape, result.stride()) if n > 1]

expected = run(fn)
actual = run(torch.compile(fn))
assert actual == expected, (actual, expected)
