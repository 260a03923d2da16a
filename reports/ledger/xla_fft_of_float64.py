# An FFT of a `float64` tensor loses its imaginary part.
import torch
import torch_xla

def fn(a):
    return torch.fft.ihfft2(a, s=(6, 8))

def run(f, device):
    s0 = torch.tensor([1.0, 2.0, 3.0, 4.0], dtype=torch.float64).to(device)
    args = (s0.view(2, 2),)
    return f(*args)

expected, actual = run(fn, "cpu"), run(fn, "xla")
torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False, msg=f"{actual=}\n{expected=}")
