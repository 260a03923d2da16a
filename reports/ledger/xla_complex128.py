# A `complex128` tensor loses its imaginary part on the way to the device and back.
import torch
import torch_xla

def fn(a):
    pass

def run(f, device):
    s0 = torch.tensor([-1.25-1.25j], dtype=torch.complex128).to(device)
    args = (s0[:],)
    f(*args)
    return args[0]

expected, actual = run(fn, "cpu"), run(fn, "xla")
torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False, msg=f"{actual=}\n{expected=}")
