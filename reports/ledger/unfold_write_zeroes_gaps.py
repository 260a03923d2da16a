# A write through `unfold` zeroes the elements that no window covers.
import torch

def fn(a):
    v0 = a.unfold(0, 4, 5)
    v0.add_(1)

def run(f):
    a = torch.arange(1.0, 6)
    f(a)
    return a

expected, actual = run(fn), run(torch.compile(fn, backend='aot_eager'))
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
