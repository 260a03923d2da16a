# With dynamic shapes, an in-place view op on a view of a sliced input raises.
import torch

def fn(a):
    v0 = a.view_as(a)
    v0.as_strided_((1,), (1,))

def make_inputs():
    a = torch.arange(1.0, 4)[:2]
    return (a,)

COMPILE = {"dynamic": True}

fn(*make_inputs())  # works
torch.compile(fn, backend="aot_eager", dynamic=COMPILE.get("dynamic"))(*make_inputs())  # fails
