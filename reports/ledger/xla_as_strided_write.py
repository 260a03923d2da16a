# A write through `as_strided` lands on other elements.
import torch
import torch_xla

def fn(a, b):
    a.add_(1)
    b.add_(1)

def run(f, device):
    s0 = torch.arange(1.0, 77).to(device)
    args = (s0[:4].view(2, 2), s0.as_strided((2, 2), (74, 1)))
    result = f(*args)
    return args[0]

expected = run(fn, "cpu")
actual = run(fn, "xla")
torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False)
