# `copysign` is traced with other strides than it returns, so a later `matmul` raises.
import torch

def fn(a, b, c):
    v0 = torch.copysign(c, a)
    v1 = v0 @ b
    return v1

def make_inputs():
    a = torch.arange(1.0, 9).view(2, 2, 2)
    b = torch.arange(11.0, 13)
    c = torch.arange(21.0, 29).view(2, 2, 2).permute(2, 1, 0)
    return (a, b, c)

fn(*make_inputs())  # works
torch.compile(fn, backend="aot_eager")(*make_inputs())  # fails
