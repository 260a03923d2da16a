# `max` over a dim, and max pooling, drop a NaN.
import torch
import torch_xla

def fn(a):
    v0, v1 = a.max(-1)
    return v0

def run(f, device):
    s0 = torch.tensor([0.25, 1.75, torch.nan, -0.75]).to(device)
    args = (s0.view(2, 2),)
    return f(*args)

expected, actual = run(fn, "cpu"), run(fn, "xla")
torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False, msg=f"{actual=}\n{expected=}")
