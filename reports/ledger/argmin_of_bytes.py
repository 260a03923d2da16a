# `argmin` of a `uint8` tensor returns a wrong index, which may lie outside the tensor.
import torch

def fn(a):
    return a.argmin(0)

a = torch.arange(18, 1, -1, dtype=torch.uint8)
expected, actual = fn(a), torch.compile(fn)(a)
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
