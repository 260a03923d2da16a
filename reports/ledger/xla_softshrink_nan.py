# `softshrink` turns a NaN into 0.
import torch
import torch_xla

def fn(a):
    return torch.nn.functional.softshrink(a)

def run(f, device):
    s0 = torch.tensor([0.75, torch.nan]).to(device)
    args = (s0[:],)
    return f(*args)

expected, actual = run(fn, "cpu"), run(fn, "xla")
torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False, msg=f"{actual=}\n{expected=}")
