# A masked assignment makes a permuted intermediate contiguous.
import torch

def fn(a, b):
    v0 = a + 5
    v0[b] = 2
    return v0

def run(f):
    a = torch.tensor([1.0, 2.0, 3.0, 4.0]).view(2, 2).t()
    b = torch.tensor([[True, True], [False, False]])
    result = f(a, b)
    return result.squeeze().stride()

expected, actual = run(fn), run(torch.compile(fn, backend='aot_eager'))
assert actual == expected, f"{actual=}\n{expected=}"
