# `amin` of infinities gives the largest finite number.
import torch
import torch_xla

def fn(a, b):
    v0 = torch.masked.amin(a, mask=b, dim=0, keepdim=True)
    return v0

def run(f, device):
    s0 = ((torch.arange(6, 8) * 3 % 11 - 5.5) / 2).to(device)
    s1 = (torch.arange(6, 7) * 7 % 11 % 2 == 0).to(device)
    args = (s0[:], s1[:])
    result = f(*args)
    return result

expected = run(fn, "cpu")
actual = run(fn, "xla")
torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False)
