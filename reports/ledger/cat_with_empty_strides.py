# `cat` of an empty and a permuted tensor stays permuted.
import torch

def fn(a, b):
    return torch.cat([a, b])

a = torch.empty((0,))
b = torch.tensor([11.0, 12.0, 13.0, 14.0]).view(2, 2).t()
expected, actual = fn(a, b).squeeze().stride(), torch.compile(fn)(a, b).squeeze().stride()
assert actual == expected, f"{actual=}\n{expected=}"
