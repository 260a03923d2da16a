# `as_strided` on a view of an intermediate reads a copy of the view, and not its storage.
import torch

def fn(a):
    v0 = torch.nn.functional.pad(a, (0, 2))
    v1 = v0.expand(2, 4)
    v2 = v1.as_strided((1,), (2,), 3)
    return v2

def make_inputs():
    a = torch.arange(1.0, 3)
    return (a,)

expected = fn(*make_inputs())
actual = torch.compile(fn)(*make_inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
