# `remainder` loses all its digits where the quotient is large, since it is computed as `a - b * floor(a / b)`.
import torch

def fn(a, b):
    return torch.remainder(a, b)

a = torch.full((16,), 2.0**31)
b = torch.full((16,), 3.0)
expected, actual = fn(a, b), torch.compile(fn)(a, b)
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
