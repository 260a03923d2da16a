# The gradient of `remainder` for its divisor is off by one where the quotient rounds up to an integer.
import torch

def fn(a, b):
    return torch.remainder(a, b)

def run(f):
    a = torch.tensor([3.0, 1.0])
    b = torch.tensor([0.6, 2.0], requires_grad=True)
    return torch.autograd.grad(f(a, b).sum(), b)[0]

expected, actual = run(fn), run(torch.compile(fn))
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
