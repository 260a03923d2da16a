# In half precision, an expanded operand decides the layout of a sum.
import torch

def fn(a, b):
    v0 = a + b
    return v0

def make_inputs():
    a = torch.arange(1, 3).to(torch.bfloat16).view(1, 2).expand(2, 2)
    b = torch.arange(11, 15).to(torch.bfloat16).view(2, 2).t()
    return (a, b)

def run(f):
    args = make_inputs()
    result = f(*args)
    return [s for n, s in zip(result.shape, result.stride()) if n > 1]

expected = run(fn)
actual = run(torch.compile(fn))
assert actual == expected, (actual, expected)
