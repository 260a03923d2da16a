# A graph that was compiled for separate inputs is reused when they share a storage, so a write to one is not seen in the other.
import torch

def fn(a, b):
    a.mul_(b)
    b.add_(1)

def run(f):
    a = torch.tensor([1.0])
    b = torch.tensor([11.0])
    f(a, b)
    s0 = torch.tensor([21.0])
    a = s0[:]
    b = s0[:]
    f(a, b)
    return a

expected, actual = run(fn), run(torch.compile(fn, backend='aot_eager'))
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
