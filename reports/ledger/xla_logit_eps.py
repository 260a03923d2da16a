# `logit` with `eps` gives NaN above 1, where eager clamps.
import torch
import torch_xla

def fn(a):
    return torch.logit(a, 0.2)

def run(f, device):
    s0 = torch.tensor([1.0, 2.0]).to(device)
    args = (s0[:],)
    return f(*args)

expected, actual = run(fn, "cpu"), run(fn, "xla")
torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False, msg=f"{actual=}\n{expected=}")
