# `prod` with `dtype=torch.bool` fails an assertion in the C++ generator.
import torch

def fn(a):
    return torch.prod(a, dtype=torch.bool)

a = torch.tensor([1.0, 2.0])
fn(a)  # works
torch.compile(fn)(a)  # fails
