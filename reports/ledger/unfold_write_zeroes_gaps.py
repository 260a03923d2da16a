# A write through `unfold` zeroes the elements that no window covers.
import torch

def fn(a):
    v0 = a.unfold(0, 4, 5)
    v0.add_(1)

def make_inputs():
    a = torch.arange(1.0, 6)
    return (a,)

def run(f):
    args = make_inputs()
    result = f(*args)
    return args[0]

expected = run(fn)
actual = run(torch.compile(fn, backend="aot_eager"))
torch.testing.assert_close(actual, expected, equal_nan=True)
