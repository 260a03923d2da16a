# Assigning to all of an input that is a view kills the process.
import torch
import torch_xla

def fn(a):
    v0 = a + 5
    a[0:] = v0

def run(f, device):
    s0 = torch.arange(1.0, 3).to(device)
    args = (s0[:],)
    result = f(*args)
    torch_xla.sync(wait=True)
    return result

run(fn, "cpu")  # works
run(torch.compile(fn, backend="openxla"), "xla")  # fails
