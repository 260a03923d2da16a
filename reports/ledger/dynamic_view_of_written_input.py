# With `dynamic=True`, a view of a written, stepped input is rebuilt with the wrong stride.
import torch

def fn(a):
    a.add_(1)
    return a.view_as(a)

def run(f):
    a = torch.tensor([1.0, 2.0, 3.0])[::2]
    return f(a)

expected, actual = run(fn), run(torch.compile(fn, dynamic=True, backend='aot_eager'))
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
