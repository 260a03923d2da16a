# `x * 1`, `x + 0` and `x - 0` return `x` itself.
import torch

def fn(a):
    v0 = a * 1
    return v0

def make_inputs():
    a = torch.arange(1.0, 3)
    return (a,)

def run(f):
    args = make_inputs()
    result = f(*args)
    return torch._C._is_alias_of(result, args[0])

expected = run(fn)
actual = run(torch.compile(fn))
assert actual == expected, (actual, expected)
