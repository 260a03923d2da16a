# `ldexp` with the largest `int32` as its exponent gives 0, where eager gives an infinity.
import torch

def fn(a, b):
    return torch.ldexp(b, a)

a = torch.tensor([[-2147483648, -3], [9, 2147483647]], dtype=torch.int32)
b = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
expected, actual = fn(a, b), torch.compile(fn)(a, b)
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
