# After `y.set_(x)` on inputs that are views, a write to `x` is not seen in `y`.
import torch

def fn(a, b, c, d):
    b.set_(a)
    a.add_(c)
    return torch.where(b, c, d)

def run(f):
    a = (torch.arange(1, 28) * 11 % 29 % 2 == 0).view(3, 3, 3)
    b = (torch.arange(4, 31) * 21 % 29 % 2 == 0).view(3, 3, 3)
    c = (torch.arange(7, 35) * 5 % 29 % 2 == 0)[1:].view(3, 3, 3)
    d = (torch.arange(3, 30) * 15 % 29 % 2 == 0).view(3, 3, 3)
    return f(a, b, c, d)

expected, actual = run(fn), run(torch.compile(fn, backend='aot_eager'))
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
