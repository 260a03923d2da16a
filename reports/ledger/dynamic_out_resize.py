# With `dynamic=True`, `angle` raises if it has to resize its `out=` tensor.
import torch

def fn(a, b):
    torch.angle(a, out=b)

def run(f):
    a = torch.tensor([1.0, 2.0])
    b = torch.tensor([11.0])
    return f(a, b)

run(fn)  # works
run(torch.compile(fn, dynamic=True, backend='eager'))  # fails
