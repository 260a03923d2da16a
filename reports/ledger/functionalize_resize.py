# With `remove="mutations_and_views"`, `resize_` reads a permuted tensor in index order, and not its storage.
import torch
import torch.func

def fn(a):
    a.resize_(1, 4)
    return a

def run(f, wrap):
    s0 = torch.tensor([1.0, 2.0, 3.0, 4.0])
    views = lambda s0: (s0.view(2, 2).t(),)
    return wrap(lambda *s: f(*views(*s)))(s0)

expected = run(fn, lambda f: f)
actual = run(fn, lambda f: torch.func.functionalize(f, remove='mutations_and_views'))
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
