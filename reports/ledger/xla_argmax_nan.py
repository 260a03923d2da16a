# `argmax` passes over a NaN, which eager takes for the largest value.
import torch
import torch_xla

def fn(a):
    return a.argmax(0)

def run(f, device):
    s0 = torch.tensor([-0.75, 1.75, torch.nan, 1.25, -1.75, -0.0, -2.25, 0.25, 0.0]).to(device)
    args = (s0.view(3, 3),)
    return f(*args)

expected, actual = run(fn, "cpu"), run(fn, "xla")
torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False, msg=f"{actual=}\n{expected=}")
