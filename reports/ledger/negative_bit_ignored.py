# An input's negative bit, as in `x.conj().imag`, is ignored, so its signs are flipped.
import torch

def fn(a):
    return a + 5

a = torch.tensor([1.0, 2.0])
a = (a * 1j).conj().imag
expected, actual = fn(a), torch.compile(fn)(a)
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
