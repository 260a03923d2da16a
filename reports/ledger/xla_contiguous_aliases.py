# `contiguous()` of a non-contiguous view does not copy it.
import torch
import torch_xla

def fn(a):
    v0 = a.contiguous()
    return v0

def run(f, device):
    s0 = torch.arange(1.0, 105).to(device)
    args = (s0.as_strided((2, 2), (102, 1)),)
    result = f(*args)
    return torch._C._is_alias_of(result, args[0])

expected = run(fn, "cpu")
actual = run(fn, "xla")
assert actual == expected, (actual, expected)
