# With `dynamic=True`, `argmin` and `argmax` raise if they have to resize their `out=` tensor.
import torch

def fn(a, b):
    torch.argmin(a, out=b)

def run(f):
    a = torch.tensor([1.0, 2.0])
    b = torch.tensor([11])
    return f(a, b)

run(fn)  # works
run(torch.compile(fn, dynamic=True, backend='eager'))  # fails
