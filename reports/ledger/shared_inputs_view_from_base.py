# A view of an input that shares a storage with a written one is replayed on their common base.
import torch

def fn(a, b):
    v0 = a[:, 1:]
    b.add_(1)
    return v0

def make_inputs():
    s0 = torch.arange(1.0, 5)
    a = s0.view(2, 2)
    b = s0.view(2, 2)
    return (a, b)

fn(*make_inputs())  # works
torch.compile(fn, backend="aot_eager")(*make_inputs())  # fails
