# `clamp_max` drops a NaN.
import torch
import torch_xla

def fn(a, b):
    v0 = torch.clamp_max(b, a)
    return v0

def run(f, device):
    s0 = torch.where(torch.arange(9, 17) % 3 == 0, torch.tensor([torch.nan, 0.0, torch.inf, -0.0, -torch.inf], dtype=torch.float32)[torch.arange(9, 17) % 5], ((torch.arange(3, 11) * 9 % 11 - 5.5) / 2)).to(device)
    s1 = torch.arange(1.0, 9).to(device)
    args = (s0.view(2, 2, 2), s1.view(2, 2, 2))
    result = f(*args)
    return result

expected = run(fn, "cpu")
actual = run(fn, "xla")
torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False)
