# `contiguous()` of a non-contiguous view does not copy it.
import torch
import torch_xla

def fn(a):
    return a.contiguous()

def run(f, device):
    s0 = torch.arange(1.0, 6).to(device)
    args = (s0.as_strided((2, 2), (3, 1)),)
    result = f(*args)
    return torch._C._is_alias_of(result, args[0])

expected, actual = run(fn, "cpu"), run(fn, "xla")
assert actual == expected, f"{actual=}\n{expected=}"
