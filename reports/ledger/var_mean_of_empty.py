# `var_mean` of an empty tensor gives a mean of 0, where eager gives NaN.
import torch

def fn(a):
    v0, v1 = torch.var_mean(a, True)
    return v1

def make_inputs():
    a = torch.arange(1.0, 1)
    return (a,)

expected = fn(*make_inputs())
actual = torch.compile(fn)(*make_inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
