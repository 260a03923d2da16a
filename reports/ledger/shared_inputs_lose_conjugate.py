# Written inputs that share a storage get the conjugate bit wrong.
import torch

def fn(a, b, c):
    a.add_(b)
    b.add_(c)

def make_inputs():
    s0 = torch.complex(((torch.arange(5, 7) * 8 % 11 - 5.5) / 2), ((torch.arange(6, 8) * 9 % 11 - 5.5) / 2))
    a = s0[:]
    c = s0[:1]
    b = torch.complex(((torch.arange(5, 7) * 8 % 11 - 5.5) / 2), ((torch.arange(6, 8) * 9 % 11 - 5.5) / 2))
    a = a.conj()
    return (a, b, c)

def run(f):
    args = make_inputs()
    result = f(*args)
    return args[0]

expected = run(fn)
actual = run(torch.compile(fn, backend="aot_eager"))
torch.testing.assert_close(actual, expected, equal_nan=True)
