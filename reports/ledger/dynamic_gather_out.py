# With `dynamic=True`, `gather` and `index_reduce` with `out=` raise for an index at a storage offset.
import torch

def fn(a, b, c):
    torch.gather(a, 0, b, out=c)

def run(f):
    a = torch.tensor([1.0])
    b = torch.full((8,), 0)[7:]
    c = torch.tensor([11.0])
    return f(a, b, c)

run(fn)  # works
run(torch.compile(fn, dynamic=True, backend='eager'))  # fails
