# `any` of a `uint8` tensor gives `bool`, where eager gives `uint8`.
import torch

def fn(a):
    return a.any(0)

a = torch.tensor([1, 2], dtype=torch.uint8)
expected, actual = fn(a).dtype, torch.compile(fn)(a).dtype
assert actual == expected, f"{actual=}\n{expected=}"
