# `remainder` loses all its digits where the quotient is large, since it is computed as `a - b * floor(a / b)`.
import torch

def fn(a, b):
    return torch.remainder(a, b)

a = torch.tensor([[3, -5], [-2147483648, 1]], dtype=torch.int32)
b = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
expected, actual = fn(a, b), torch.compile(fn)(a, b)
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
