# The variance of a single infinity is 0, where eager gives NaN.
import torch

def fn(a):
    return torch.var_mean(a, unbiased=False)[0]

a = torch.tensor([torch.inf])
expected, actual = fn(a), torch.compile(fn)(a)
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
