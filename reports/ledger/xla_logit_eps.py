# `logit` with `eps` gives NaN above 1, where eager clamps.
import torch
import torch_xla

def fn(a):
    v0 = torch.logit(a, 0.2)
    return v0

def run(f, device):
    s0 = torch.arange(1.0, 3).to(device)
    args = (s0[:],)
    result = f(*args)
    return result

expected = run(fn, "cpu")
actual = run(fn, "xla")
torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False)
