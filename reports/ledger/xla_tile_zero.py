# `tile` raises for zero repeats.
import torch
import torch_xla

def fn(a):
    v0 = torch.tile(a, (0, 2))
    return v0

def run(f, device):
    s0 = torch.arange(1.0, 5).to(device)
    args = (s0.view(2, 2),)
    result = f(*args)
    torch_xla.sync(wait=True)
    return result

run(fn, "cpu")  # works
run(fn, "xla")  # fails
