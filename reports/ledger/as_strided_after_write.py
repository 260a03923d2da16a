# After a write, `as_strided` reads a compacted copy and not the storage.
import torch

def fn(a):
    a.bitwise_not_()
    v0 = a.as_strided((2, 2), (2, 2), 1)
    v1 = v0 + 5
    return v1

def make_inputs():
    a = (torch.arange(1, 16) * 7 % 17 % 2 == 0).as_strided((2, 2, 2), (8, 4, 2))
    return (a,)

expected = fn(*make_inputs())
actual = torch.compile(fn, backend="aot_eager")(*make_inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
