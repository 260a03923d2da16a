# `var_mean` of an empty tensor gives a mean of 0, where eager gives NaN.
import torch

def fn(a):
    v0, v1 = torch.var_mean(a)
    return v1

a = torch.empty((0,))
expected, actual = fn(a), torch.compile(fn)(a)
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
