# An input's negative bit is ignored, so its signs are flipped.
import torch

def fn(a):
    v0 = a + 5
    return v0

def make_inputs():
    a = torch.arange(1.0, 3)
    a = a._neg_view()
    return (a,)

expected = fn(*make_inputs())
actual = torch.compile(fn)(*make_inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
