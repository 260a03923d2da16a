# The decomposition of a complex `add` raises for an empty tensor.
import torch

def fn(a, b):
    a.add_(b)

def make_inputs():
    a = torch.arange(1, 1).to(torch.complex64).view(0, 2)
    b = torch.arange(11, 13).to(torch.complex64)
    return (a, b)

fn(*make_inputs())  # works
torch.compile(fn)(*make_inputs())  # fails
