# `copysign` is traced with other strides than it returns, so a later `matmul` raises.
import torch

def fn(a, b, c):
    v0 = torch.copysign(c, a)
    return v0 @ b

a = torch.arange(1.0, 9).view(2, 2, 2)
b = torch.tensor([11.0, 12.0])
c = torch.arange(21.0, 29).view(2, 2, 2).permute(2, 1, 0)
fn(a, b, c)  # works
torch.compile(fn, backend='aot_eager')(a, b, c)  # fails
