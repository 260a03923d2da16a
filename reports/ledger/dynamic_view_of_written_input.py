# With `dynamic=True`, a view of a written, stepped input is rebuilt with the wrong stride.
import torch

def fn(a):
    a.add_(1)
    v0 = a.view_as(a)
    return v0

def make_inputs():
    a = torch.arange(1.0, 4)[::2]
    return (a,)

COMPILE = {"dynamic": True}

expected = fn(*make_inputs())
actual = torch.compile(fn, backend="aot_eager", dynamic=COMPILE.get("dynamic"))(*make_inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
