# `remainder` by an infinity gives NaN, where eager gives the dividend.
import torch

def fn(a, b):
    return torch.remainder(a, b)

a = torch.arange(1.0, 17)
b = torch.full((16,), torch.inf)
expected, actual = fn(a, b), torch.compile(fn)(a, b)
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
