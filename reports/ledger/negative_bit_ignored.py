# An input's negative bit, as in `x.conj().imag`, is ignored, so its signs are flipped.
import torch

def fn(a):
    v0 = a + 5
    return v0

def make_inputs():
    a = torch.tensor([1 + 2j, 3 + 4j]).conj().imag
    return (a,)

expected = fn(*make_inputs())
actual = torch.compile(fn)(*make_inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
