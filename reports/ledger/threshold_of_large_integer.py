# `threshold` with float arguments takes an `int64` tensor through `float32`, which changes large elements.
import torch

def fn(a):
    return torch.nn.functional.threshold(a, 4.319086, -0.869078)

a = torch.tensor([[-3, -9223372036854775808, 5], [9, 9223372036854775807, -5], [-1, -9223372036854775808, 7]])
expected, actual = fn(a), torch.compile(fn)(a)
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
