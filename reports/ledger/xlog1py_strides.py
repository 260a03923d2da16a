# `xlog1py` takes its layout from the other operand.
import torch

def fn(a, b):
    v0 = torch.special.xlog1py(a, b)
    return v0

def make_inputs():
    a = (((torch.arange(7, 11) * 5 % 11 - 5.5) / 2) + 4.25).view(2, 2)
    b = (((torch.arange(2, 6) * 8 % 11 - 5.5) / 2) + 4.25).view(2, 2).t()
    return (a, b)

def run(f):
    args = make_inputs()
    result = f(*args)
    return [s for n, s in zip(result.shape, result.stride()) if n > 1]

expected = run(fn)
actual = run(torch.compile(fn))
assert actual == expected, (actual, expected)
