# `diagonal` and `diagonal_scatter` raise for a tensor of rank 3.
import torch
import torch_xla

def fn(a, b):
    v0 = a.diagonal_scatter(b, 0)
    return v0

def run(f, device):
    s0 = torch.arange(1.0, 19).to(device)
    s1 = torch.arange(11.0, 17).to(device)
    args = (s0.view(3, 3, 2), s1.view(2, 3))
    result = f(*args)
    torch_xla.sync(wait=True)
    return result

run(fn, "cpu")  # works
run(fn, "xla")  # fails
