# A view of an input that shares a storage with a written one is replayed on their common base.
import torch

def fn(a, b):
    v0 = a[:, 1:]
    b.add_(1)
    return v0

def run(f):
    s0 = torch.tensor([1.0, 2.0, 3.0, 4.0])
    a = s0.view(2, 2)
    b = s0.view(2, 2)
    return f(a, b)

run(fn)  # works
run(torch.compile(fn, backend='aot_eager'))  # fails
