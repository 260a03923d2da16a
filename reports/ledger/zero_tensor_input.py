# Reading a zero tensor, which has no memory, kills the process.
import torch

def fn(a):
    v0 = a + 5
    return v0

def make_inputs():
    a = torch.arange(1.0, 3)
    a = torch._efficientzerotensor(a.shape, dtype=a.dtype)
    return (a,)

fn(*make_inputs())  # works
torch.compile(fn)(*make_inputs())  # fails
