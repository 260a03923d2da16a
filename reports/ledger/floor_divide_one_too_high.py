# Floor division of floats is one too high where the quotient rounds up to an integer.
import torch

def fn(a, b):
    return a // b

a = ((torch.arange(1, 33) * 7 % 41 + 1) / 10)
b = torch.tensor([0.8])
expected, actual = fn(a, b), torch.compile(fn)(a, b)
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
