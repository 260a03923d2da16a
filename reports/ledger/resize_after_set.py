# After `y.set_(x)`, resizing `x` resizes `y` too.
import torch

def fn(a):
    v0 = a + 5
    v0.set_(a)
    a.resize_(1, 3)
    return v0

def make_inputs():
    a = torch.arange(1.0, 3)
    return (a,)

def run(f):
    args = make_inputs()
    result = f(*args)
    return result.shape

expected = run(fn)
actual = run(torch.compile(fn, backend="aot_eager"))
assert actual == expected, (actual, expected)
