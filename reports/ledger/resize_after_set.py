# After `y.set_(x)`, resizing `x` resizes `y` too.
import torch

def fn(a):
    v0 = a + 5
    v0.set_(a)
    a.resize_(1, 3)
    return v0

def run(f):
    a = torch.tensor([1.0, 2.0])
    result = f(a)
    return result.shape

expected, actual = run(fn), run(torch.compile(fn, backend='aot_eager'))
assert actual == expected, f"{actual=}\n{expected=}"
