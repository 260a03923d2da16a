# With `dynamic=True`, `angle` raises if it has to resize its `out=` tensor.
import torch

def fn(a, b):
    torch.angle(a, out=b)

def make_inputs():
    a = torch.arange(1.0, 3)
    b = torch.arange(11.0, 12)
    return (a, b)

COMPILE = {"dynamic": True}

fn(*make_inputs())  # works
torch.compile(fn, backend="eager", dynamic=COMPILE.get("dynamic"))(*make_inputs())  # fails
