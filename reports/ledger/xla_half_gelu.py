# `gelu` of `bfloat16` is off by up to a third for negative inputs.
import torch
import torch_xla

def fn(a):
    return torch.nn.functional.gelu(a)

def run(f, device):
    s0 = torch.tensor([-1.25, 1.25, -1.75, 0.75, -2.25, 0.25, -2.75, -0.25], dtype=torch.bfloat16).to(device)
    args = (s0.view(2, 2, 2),)
    return f(*args)

expected, actual = run(fn, "cpu"), run(fn, "xla")
torch.testing.assert_close(actual[1, 1, 0], expected[1, 1, 0], rtol=0, atol=0.00211, equal_nan=True, check_device=False, msg=f"{actual=}\n{expected=}")
