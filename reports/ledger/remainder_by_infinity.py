# `remainder` by an infinity gives NaN, where eager gives the dividend.
import torch

def fn(a, b):
    return torch.remainder(a, b)

a = torch.tensor([1.0, 2.0])
b = torch.tensor([torch.inf, 1.25])
expected, actual = fn(a, b), torch.compile(fn)(a, b)
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
