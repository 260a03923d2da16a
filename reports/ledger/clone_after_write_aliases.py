# After a write to a slice of an input, a clone of that input is the input itself.
import torch

def fn(a):
    v0 = a[1:]
    v0.add_(1)
    return a.clone()

def run(f):
    a = torch.tensor([1.0, 2.0])
    result = f(a)
    return torch._C._is_alias_of(result, a)

expected, actual = run(fn), run(torch.compile(fn))
assert actual == expected, f"{actual=}\n{expected=}"
