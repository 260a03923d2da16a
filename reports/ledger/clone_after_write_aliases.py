# After a write to a slice of an input, a clone of that input is the input itself.
import torch

def fn(a):
    v0 = a[1:]
    v0.add_(1)
    v1 = a.clone()
    return v1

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
