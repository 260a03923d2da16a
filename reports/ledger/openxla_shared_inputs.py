# A write to one of two inputs that are views of one storage fails an assertion in AOTAutograd.
import torch
import torch_xla

def fn(a, b):
    b.add_(a)

def run(f, device):
    s0 = torch.arange(1.0, 35).to(device)
    args = (s0[:2], s0[32:])
    result = f(*args)
    return result

run(fn, "cpu")  # works
run(torch.compile(fn, backend="openxla"), "xla")  # fails
