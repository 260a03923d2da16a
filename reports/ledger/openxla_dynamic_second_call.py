# With `dynamic=True` and `lgamma` or a Bessel function, a second call returns the first call's values.
import torch
import torch_xla

def fn(a):
    v0 = torch.special.modified_bessel_k0(a)
    return v0 + 5

def run(f, device):
    s0 = torch.tensor([1.0, 2.0]).to(device)
    args = (s0[:],)
    result = f(*args)
    s0 = torch.tensor([11.0, 12.0]).to(device)
    args = (s0[:],)
    result = f(*args)
    return result

expected, actual = run(fn, "cpu"), run(torch.compile(fn, dynamic=True, backend='openxla'), "xla")
torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False, msg=f"{actual=}\n{expected=}")
