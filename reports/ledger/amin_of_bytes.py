# `amin` of an `int8` or `uint8` tensor takes in the unused lanes of a vector, and returns a value that is not there.
import torch

def fn(a):
    return a.amin()

a = torch.arange(2, 19, dtype=torch.int8)
expected, actual = fn(a), torch.compile(fn)(a)
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
