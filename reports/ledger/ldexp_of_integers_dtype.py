# `ldexp` of integers and a 0-dim half exponent returns `float32`, where eager returns the half type.
import torch

def fn(a, b):
    return torch.ldexp(a, b)

a = torch.tensor([1, 2])
b = torch.tensor(3.0, dtype=torch.float16)
expected, actual = fn(a, b).dtype, torch.compile(fn)(a, b).dtype
assert actual == expected, f"{actual=}\n{expected=}"
