# A graph that only copies an input looks for a computation that was never compiled.
import torch
import torch_xla

def fn(a, b):
    a.copy_(b)

def run(f, device):
    s0 = torch.arange(1.0, 3).to(device)
    s1 = torch.arange(11.0, 13).to(device)
    args = (s0[:], s1[:])
    result = f(*args)
    torch_xla.sync(wait=True)
    return result

run(fn, "cpu")  # works
run(torch.compile(fn, backend="openxla"), "xla")  # fails
