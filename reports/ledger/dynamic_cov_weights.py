# With `dynamic=True`, `cov` raises if it is given weights.
import torch

def fn(a, b):
    return torch.cov(a, fweights=b)

a = torch.tensor([-8.4784, -1.7658])
b = torch.tensor([7, 4], dtype=torch.int32)
fn(a, b)  # works
torch.compile(fn, dynamic=True, backend='eager')(a, b)  # fails
