# Written inputs that share a storage get the conjugate bit wrong.
import torch

def fn(a, b, c):
    a.add_(b)
    b.add_(c)

def run(f):
    s0 = torch.tensor([0.75+2.25j, -0.75+1.25j])
    a = s0[:]
    c = s0[:1]
    b = torch.tensor([0.75+2.25j, -0.75+1.25j])
    a = a.conj()
    f(a, b, c)
    return a

expected, actual = run(fn), run(torch.compile(fn, backend='aot_eager'))
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
