# Reading a zero tensor, which has no memory, kills the process.
import torch

def fn(a):
    return a + 5

a = torch.tensor([1.0, 2.0])
a = torch._efficientzerotensor(a.shape, dtype=a.dtype)
fn(a)  # works
torch.compile(fn)(a)  # fails
