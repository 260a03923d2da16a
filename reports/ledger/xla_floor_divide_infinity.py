# Floor division of an infinity gives an infinity, where eager gives NaN.
import torch
import torch_xla

def fn(a, b):
    return a // b

def run(f, device):
    s0 = torch.tensor([-2.25, 1.75, torch.inf, -1.25]).to(device)
    s1 = torch.tensor([0.75]).to(device)
    args = (s0.view(2, 2), s1[:])
    return f(*args)

expected, actual = run(fn, "cpu"), run(fn, "xla")
torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False, msg=f"{actual=}\n{expected=}")
