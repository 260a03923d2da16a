# `linalg.matrix_norm` of order -2 raises with `keepdim`.
import torch
import torch_xla

def fn(a):
    v0 = torch.linalg.matrix_norm(a, -2, (-2, -1), True)
    return v0

def run(f, device):
    s0 = torch.arange(1.0, 9).to(device)
    args = (s0.view(2, 2, 2),)
    result = f(*args)
    torch_xla.sync(wait=True)
    return result

run(fn, "cpu")  # works
run(fn, "xla")  # fails
