# `avg_pool2d` with `divisor_override`, padding and `count_include_pad=False` scales its result wrongly.
import torch
import torch_xla

def fn(a):
    return torch.nn.functional.avg_pool2d(a, (4, 4), (2, 3), 1, True, False, 2)

def run(f, device):
    s0 = torch.arange(1.0, 9).to(device)
    args = (s0.view(2, 2, 2),)
    return f(*args)

expected, actual = run(fn, "cpu"), run(fn, "xla")
torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False, msg=f"{actual=}\n{expected=}")
