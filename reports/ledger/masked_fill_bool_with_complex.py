# `masked_fill` of a `bool` tensor with a complex 0-dim value is refused in tracing, though eager accepts it.
import torch

def fn(a, b, c):
    return torch.masked_fill(a, b, c)

a = torch.tensor([False, True])
b = torch.tensor([True, True])
c = torch.tensor(complex(21.0, 0.0))
fn(a, b, c)  # works
torch.compile(fn, backend='eager')(a, b, c)  # fails
