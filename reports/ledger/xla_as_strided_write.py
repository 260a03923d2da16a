# A write through `as_strided` lands on other elements.
import torch
import torch_xla

def fn(a):
    a.add_(1)

def run(f, device):
    s0 = torch.arange(1.0, 6).to(device)
    args = (s0.as_strided((2, 2), (3, 1)),)
    f(*args)
    return args[0]

expected, actual = run(fn, "cpu"), run(fn, "xla")
torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False, msg=f"{actual=}\n{expected=}")
