# `x * 1`, `x + 0` and `x - 0` return `x` itself.
import torch

def fn(a):
    return a * 1

a = torch.tensor([1.0, 2.0])
expected, actual = torch._C._is_alias_of(fn(a), a), torch._C._is_alias_of(torch.compile(fn)(a), a)
assert actual == expected, f"{actual=}\n{expected=}"
