# `mean` raises for a complex tensor.
import torch
import torch_xla

def fn(a):
    v0 = a.mean(0)
    return v0

def run(f, device):
    s0 = torch.arange(1, 3).to(torch.complex64).to(device)
    args = (s0[:],)
    result = f(*args)
    torch_xla.sync(wait=True)
    return result

run(fn, "cpu")  # works
run(fn, "xla")  # fails
