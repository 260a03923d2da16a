# `clamp_max` drops a NaN.
import torch
import torch_xla

def fn(a, b):
    return torch.clamp_max(b, a)

def run(f, device):
    s0 = torch.tensor([-torch.inf, -1.25, -2.25, torch.inf, 1.25, 0.25, torch.nan, -1.75]).to(device)
    s1 = torch.arange(1.0, 9).to(device)
    args = (s0.view(2, 2, 2), s1.view(2, 2, 2))
    return f(*args)

expected, actual = run(fn, "cpu"), run(fn, "xla")
torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False, msg=f"{actual=}\n{expected=}")
