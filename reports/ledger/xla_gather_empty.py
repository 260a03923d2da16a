# `gather` raises for an empty tensor.
import torch
import torch_xla

def fn(a, b):
    v0 = a.gather(0, b)
    return v0

def run(f, device):
    s0 = torch.arange(1.0, 1).to(device)
    s1 = (torch.arange(741, 741) * 7919 % 2).to(device)
    args = (s0.view(2, 0), s1.view(2, 0))
    result = f(*args)
    torch_xla.sync(wait=True)
    return result

run(fn, "cpu")  # works
run(fn, "xla")  # fails
