# The indices of `adaptive_max_pool2d` are `int32`.
import torch
import torch_xla

def fn(a):
    v0, v1 = torch.nn.functional.adaptive_max_pool2d(a, 2, return_indices=True)
    return v1

def run(f, device):
    s0 = torch.arange(1.0, 9).to(device)
    args = (s0.view(2, 2, 2),)
    result = f(*args)
    return result.dtype

expected, actual = run(fn, "cpu"), run(torch.compile(fn, backend='openxla'), "xla")
assert actual == expected, f"{actual=}\n{expected=}"
