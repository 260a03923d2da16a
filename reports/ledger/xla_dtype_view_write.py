# A write through an integer view of a `float16` tensor stores other bits.
import torch
import torch_xla

def fn(a, b):
    v0 = a.view(torch.int16)
    v0[...] = b
    return v0

def run(f, device):
    s0 = ((torch.arange(2, 4) * 3 % 11 - 5.5) / 2).to(torch.float16).to(device)
    s1 = ((torch.arange(7, 9) * 5 % 11 - 5.5) / 2).to(device)
    args = (s0[:], s1[:])
    result = f(*args)
    return result

expected = run(fn, "cpu")
actual = run(fn, "xla")
torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False)
