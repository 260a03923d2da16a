# A `complex128` tensor loses its imaginary part on the way to the device and back.
import torch
import torch_xla

def fn(a):
    pass

def run(f, device):
    s0 = torch.complex(((torch.arange(7, 8) * 2 % 11 - 5.5) / 2).to(torch.float64), ((torch.arange(1, 2) * 3 % 11 - 5.5) / 2).to(torch.float64)).to(device)
    args = (s0[:],)
    result = f(*args)
    return args[0]

expected = run(fn, "cpu")
actual = run(fn, "xla")
torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False)
