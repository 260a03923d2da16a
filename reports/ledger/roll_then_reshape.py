# `roll` is traced with other strides than it returns, so a later `reshape` raises.
import torch

def fn(a):
    v0 = a.roll(-1, 0)
    return v0.reshape(6, 12)

a = torch.arange(1.0, 215).as_strided((6, 4, 3, 1), (36, 3, 12, 12))
fn(a)  # works
torch.compile(fn, backend='aot_eager')(a)  # fails
