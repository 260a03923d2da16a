# Returning `.imag` of a written, conjugated input raises.
import torch

def fn(a):
    a.add_(1)
    return a.imag

def run(f):
    a = torch.tensor([complex(1.0, 0.0), complex(2.0, 0.0)])
    a = a.conj()
    return f(a)

run(fn)  # works
run(torch.compile(fn, backend='aot_eager'))  # fails
