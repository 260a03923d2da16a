# Copying an input and then writing to it ends in an `IndexError`.
import torch
import torch_xla

def fn(a):
    v0 = a.to(torch.float32, copy=True)
    a.add_(1)
    return v0

def run(f, device):
    s0 = torch.arange(1.0, 3).to(device)
    args = (s0[:],)
    result = f(*args)
    torch_xla.sync(wait=True)
    return result

run(fn, "cpu")  # works
run(torch.compile(fn, backend="openxla"), "xla")  # fails
