# `to(copy=True)` of an intermediate shares memory with it, when both are returned.
import torch
import torch_xla

def fn(a):
    v0 = a + 5
    v1 = v0.to(torch.float32, copy=True)
    return v1, v0

def run(f, device):
    s0 = torch.tensor([1.0, 2.0]).to(device)
    args = (s0[:],)
    result = f(*args)
    return torch._C._is_alias_of(result[1], result[0])

expected, actual = run(fn, "cpu"), run(torch.compile(fn, backend='openxla'), "xla")
assert actual == expected, f"{actual=}\n{expected=}"
