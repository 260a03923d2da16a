# Returning `.imag` of a written, conjugated input raises.
import torch

def fn(a):
    a.add_(1)
    v0 = a.imag
    return v0

def make_inputs():
    a = torch.arange(1, 3).to(torch.complex64)
    a = a.conj()
    return (a,)

fn(*make_inputs())  # works
torch.compile(fn, backend="aot_eager")(*make_inputs())  # fails
