# `masked.norm` of order -inf gives the largest finite number where the mask leaves nothing.
import torch
import torch_xla

def fn(a, b):
    return torch.masked.norm(a, -torch.inf, mask=b, dim=0, keepdim=True)

def run(f, device):
    s0 = ((torch.arange(2, 974) * 804 % 977 - 488.5) / 128).to(device)
    s1 = (torch.arange(3, 394) * 36 % 97 % 2 == 0).to(device)
    args = (s0[:2], s1[:2])
    return f(*args)

expected, actual = run(fn, "cpu"), run(fn, "xla")
torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False, msg=f"{actual=}\n{expected=}")
