# `cumsum` over an empty dim cannot be lowered.
import torch
import torch_xla

def fn(a):
    v0 = a.cumsum(1)
    return v0

def run(f, device):
    s0 = torch.arange(1.0, 1).to(device)
    args = (s0.view(2, 0),)
    result = f(*args)
    torch_xla.sync(wait=True)
    return result

run(fn, "cpu")  # works
run(fn, "xla")  # fails
