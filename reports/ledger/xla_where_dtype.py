# `where` does not promote: its result has the dtype of its first value.
import torch
import torch_xla

def fn(a, b, c):
    return torch.where(b, a, c)

def run(f, device):
    s0 = torch.tensor([1.0, 2.0]).to(device)
    s1 = torch.tensor([True, True]).to(device)
    s2 = torch.tensor([21.0], dtype=torch.float64).to(device)
    args = (s0[:], s1[:], s2[:])
    result = f(*args)
    return result.dtype

expected, actual = run(fn, "cpu"), run(fn, "xla")
assert actual == expected, f"{actual=}\n{expected=}"
