# `amin` of infinities gives the largest finite number.
import torch
import torch_xla

def fn(a, b):
    return torch.masked.amin(a, mask=b)

def run(f, device):
    s0 = torch.tensor([0.75, 2.25]).to(device)
    s1 = torch.tensor([False]).to(device)
    args = (s0[:], s1[:])
    return f(*args)

expected, actual = run(fn, "cpu"), run(fn, "xla")
torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False, msg=f"{actual=}\n{expected=}")
