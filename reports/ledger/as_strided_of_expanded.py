# `as_strided` on a view of an intermediate reads a copy of the view, and not its storage.
import torch

def fn(a):
    v0 = torch.nn.functional.pad(a, (0, 2))
    v1 = v0.expand(2, 4)
    return v1.as_strided((1,), (2,), 3)

def run(f):
    a = torch.tensor([1.0, 2.0])
    return f(a)

expected, actual = run(fn), run(torch.compile(fn))
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
