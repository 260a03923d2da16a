# With dynamic shapes, an in-place view op on a view of a sliced input raises.
import torch

def fn(a):
    v0 = a.view_as(a)
    v0.as_strided_((1,), (1,))

def run(f):
    a = torch.tensor([1.0, 2.0, 3.0])[:2]
    return f(a)

run(fn)  # works
run(torch.compile(fn, dynamic=True, backend='aot_eager'))  # fails
