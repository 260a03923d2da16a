# With `dynamic=True`, `msort` into a stepped `out=` tensor makes a guard that fails on the very same call.
import torch

def fn(a, b):
    torch.msort(a, out=b)

def run(f):
    a = torch.tensor([[1.0, 2.0]])
    b = torch.tensor([11.0, 12.0, 13.0, 14.0]).as_strided((1, 2), (6, 3))
    return f(a, b)

run(fn)  # works
run(torch.compile(fn, dynamic=True, backend='eager'))  # fails
