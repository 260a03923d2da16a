# `addmm` of integers multiplies by a fractional `beta`, where eager truncates it first.
import torch

def fn(a, b, c):
    return a.addmm(b, c, beta=0.2)

a = torch.tensor([[9]], dtype=torch.int16)
b = torch.tensor([[1]], dtype=torch.int16)
c = torch.tensor([[5]], dtype=torch.int16)
expected, actual = fn(a, b, c), torch.compile(fn)(a, b, c)
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
