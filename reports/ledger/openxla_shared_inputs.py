# A write to one of two views of a storage changes the other, though they do not overlap.
import torch
import torch_xla

def fn(a, b):
    b.add_(a)

def run(f, device):
    s0 = torch.arange(1.0, 35).to(device)
    args = (s0[:2], s0[32:])
    result = f(*args)
    return args[0]

expected = run(fn, "cpu")
actual = run(torch.compile(fn, backend="openxla"), "xla")
torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False)
