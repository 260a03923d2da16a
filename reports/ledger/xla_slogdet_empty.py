# `slogdet` and `logdet` raise for an empty matrix.
import torch
import torch_xla

def fn(a):
    v0, v1 = torch.linalg.slogdet(a)
    return v0

def run(f, device):
    s0 = torch.arange(1.0, 1).to(device)
    args = (s0.view(0, 0),)
    result = f(*args)
    torch_xla.sync(wait=True)
    return result

run(fn, "cpu")  # works
run(fn, "xla")  # fails
