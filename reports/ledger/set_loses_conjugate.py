# `set_` from a conjugated tensor gives other values than in eager.
import torch

def fn(a):
    v0 = a.conj()
    v1 = v0 + 5
    v1.set_(v0)
    return v1

def make_inputs():
    a = torch.complex(((torch.arange(2, 4) * 5 % 11 - 5.5) / 2), ((torch.arange(3, 5) * 6 % 11 - 5.5) / 2))
    return (a,)

expected = fn(*make_inputs())
actual = torch.compile(fn, backend="aot_eager")(*make_inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
