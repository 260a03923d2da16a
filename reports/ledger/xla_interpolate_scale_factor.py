# Nearest `interpolate` with a fractional scale factor picks other pixels than eager.
import torch
import torch_xla

def fn(a):
    return torch.nn.functional.interpolate(a, scale_factor=0.6)

def run(f, device):
    s0 = torch.arange(1.0, 65).to(device)
    args = (s0.view(2, 2, 4, 4),)
    return f(*args)

expected, actual = run(fn, "cpu"), run(fn, "xla")
torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False, msg=f"{actual=}\n{expected=}")
