# The decomposition of a complex `add` raises for an empty tensor.
import torch

def fn(a, b):
    a.add_(b)

def run(f):
    a = torch.empty((0, 2), dtype=torch.complex64)
    b = torch.tensor([complex(11.0, 0.0), complex(12.0, 0.0)])
    return f(a, b)

run(fn)  # works
run(torch.compile(fn))  # fails
