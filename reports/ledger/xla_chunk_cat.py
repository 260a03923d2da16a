# `_chunk_cat` loses the values of a tensor that it pads.
import torch
import torch_xla

def fn(a, b, c):
    return torch._chunk_cat([a, b, c], 0, 2)

def run(f, device):
    s0 = torch.tensor([1.0]).to(device)
    s1 = torch.tensor([11.0, 12.0]).to(device)
    s2 = torch.tensor([21.0, 22.0]).to(device)
    args = (s0[:], s1[:], s2[:])
    return f(*args)

expected, actual = run(fn, "cpu"), run(fn, "xla")
torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False, msg=f"{actual=}\n{expected=}")
