# Assigning a `roll` of a transposed view to that view reads elements that it has already overwritten.
import torch

def fn(a):
    v0 = a.t()
    v1 = v0.roll(1, 1)
    v0[0:, :] = v1[0:, :]

def run(f):
    a = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
    f(a)
    return a

expected, actual = run(fn), run(torch.compile(fn))
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
