# With `dynamic=True` and `lgamma` or a Bessel function, a second call returns the first call's values.
import torch
import torch_xla

def fn(a):
    v0 = torch.special.modified_bessel_k0(a)
    v1 = v0 + 5
    return v1

COMPILE = {"dynamic": True}

def run(f, device):
    s0 = torch.arange(1.0, 10).to(device)
    args = (s0.view(1, 9),)
    result = f(*args)
    s0 = torch.arange(11.0, 20).to(device)
    args = (s0.view(1, 9),)
    result = f(*args)
    return result

expected = run(fn, "cpu")
actual = run(torch.compile(fn, backend="openxla", dynamic=COMPILE.get("dynamic")), "xla")
torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False)
