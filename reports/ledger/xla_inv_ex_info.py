# `linalg.inv_ex` returns an `info` with the shape of the matrix.
import torch
import torch_xla

def fn(a):
    v0, v1 = torch.linalg.inv_ex(a)
    return v1

def run(f, device):
    s0 = torch.tensor([1.0, 2.0, 3.0, 4.0]).to(device)
    args = (s0.view(2, 2),)
    result = f(*args)
    return result.shape

expected, actual = run(fn, "cpu"), run(fn, "xla")
assert actual == expected, f"{actual=}\n{expected=}"
