# After `y.set_(x)` and a write to `y`, the returned `y` no longer shares memory with `x`.
import torch

def fn(a):
    v0 = a + 5
    v0.set_(a)
    v0.add_(1)
    return v0

def run(f):
    a = torch.tensor([1.0, 2.0])
    result = f(a)
    return torch._C._is_alias_of(result, a)

expected, actual = run(fn), run(torch.compile(fn, backend='aot_eager'))
assert actual == expected, f"{actual=}\n{expected=}"
