# Pooling indices are 32-bit and unsigned, though they say `int64`, so -1 becomes 4294967295.
import torch
import torch_xla

def fn(a, b):
    v0, v1 = torch.nn.functional.max_pool2d(a, 2, return_indices=True)
    v1.masked_fill_(b, -1)
    return v1

def run(f, device):
    s0 = torch.arange(1.0, 9).to(device)
    s1 = torch.tensor([True, True]).to(device)
    args = (s0.view(2, 2, 2), s1.view(2, 1, 1))
    return f(*args)

expected, actual = run(fn, "cpu"), run(fn, "xla")
torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False, msg=f"{actual=}\n{expected=}")
