# With `remove="mutations_and_views"`, `resize_` reads a permuted tensor in index order, and not its storage.
import torch

def fn(a):
    a.resize_(1, 4)
    return a

def run(wrap):
    s0 = torch.arange(1.0, 5)
    views = lambda s0: (s0.view(2, 2).t(),)
    result = wrap(lambda *s: fn(*views(*s)))(s0)
    return result

expected = run(lambda f: f)
actual = run(lambda f: torch.func.functionalize(f, remove="mutations_and_views"))
torch.testing.assert_close(actual, expected, equal_nan=True)
