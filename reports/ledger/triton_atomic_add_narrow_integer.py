# `scatter_add_` on `uint8` or `int16` asks for an atomic addition that Triton does not have.
import torch

def fn(a, b, c):
    c.scatter_add_(0, b, a)

def run(f, device):
    a = torch.tensor([1, 2], dtype=torch.uint8).to(device)
    b = torch.tensor([0, 1]).to(device)
    c = torch.tensor([11, 12], dtype=torch.uint8).to(device)
    result = f(a, b, c)
    torch.ones(1).to(device).cpu()  # a device reports its errors late
    return result

run(fn, "cuda")  # works
run(torch.compile(fn), "cuda")  # fails
