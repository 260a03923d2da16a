# `cat` of all the parts of a `split` returns the input itself.
import torch

def fn(a):
    v0, v1, v2, v3 = a.split([6, 7, 46, 6], 0)
    return torch.cat([v0, v1, v2, v3], 0)

a = torch.arange(1.0, 66)
expected, actual = torch._C._is_alias_of(fn(a), a), torch._C._is_alias_of(torch.compile(fn)(a), a)
assert actual == expected, f"{actual=}\n{expected=}"
