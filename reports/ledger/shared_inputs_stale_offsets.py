# With a write to inputs that share a storage, a second call runs with the first call's offsets.
import torch

def fn(a, b):
    b.add_(1)
    return a

def run(f):
    s0 = torch.tensor([1.0, 2.0])
    a = s0[:]
    b = s0[:]
    f(a, b)
    s0 = torch.arange(11.0, 21)
    a = s0[:2]
    b = s0[8:]
    return f(a, b)

expected, actual = run(fn), run(torch.compile(fn, backend='aot_eager'))
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
