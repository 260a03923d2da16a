# `amin` of an `int8` or `uint8` tensor takes in the unused lanes of a vector, and returns a value that is not there.
import torch

def fn(a):
    return a.amin()

a = torch.arange(2, 19, dtype=torch.int8)
expected, actual = fn(a), torch.compile(fn)(a)
assert actual == expected, f"{actual=}, {expected=}; the result is in the input: {actual in a}"
