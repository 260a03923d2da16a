# `roll` is traced with other strides than it returns, so a later `reshape` raises.
import torch

def fn(a):
    v0 = a.roll(-1, 0)
    v1 = v0.reshape(6, 12)
    return v1

def make_inputs():
    a = torch.arange(1.0, 215).as_strided((6, 4, 3, 1), (36, 3, 12, 12))
    return (a,)

fn(*make_inputs())  # works
torch.compile(fn, backend="aot_eager")(*make_inputs())  # fails
