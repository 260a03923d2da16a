# A masked assignment makes a permuted intermediate contiguous.
import torch

def fn(a, b):
    v0 = a + 5
    v0[b] = 2
    return v0

def make_inputs():
    a = torch.arange(1.0, 5).view(2, 2).t()
    b = (torch.arange(4, 8) * 7 % 11 % 2 == 0).view(2, 2)
    return (a, b)

def run(f):
    args = make_inputs()
    result = f(*args)
    return [s for n, s in zip(result.shape, result.stride()) if n > 1]

expected = run(fn)
actual = run(torch.compile(fn, backend="aot_eager"))
assert actual == expected, (actual, expected)
