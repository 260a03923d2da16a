# `max` over a dim, and max pooling, drop a NaN.
import torch
import torch_xla

def fn(a):
    v0, v1 = a.max(-1)
    return v0

def run(f, device):
    s0 = torch.where(torch.arange(13, 17) % 3 == 0, torch.tensor([torch.nan, 0.0, torch.inf, -0.0, -torch.inf], dtype=torch.float32)[torch.arange(13, 17) % 5], ((torch.arange(2, 6) * 3 % 11 - 5.5) / 2)).to(device)
    args = (s0.view(2, 2),)
    result = f(*args)
    return result

expected = run(fn, "cpu")
actual = run(fn, "xla")
torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False)
