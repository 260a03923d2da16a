# `as_strided_` on a view of an input raises if it reaches past that input, though the storage is long enough.
import torch

def fn(a):
    v0 = a.view_as(a)
    v0.as_strided_((5,), (1,))

def run(f):
    a = torch.arange(1.0, 13)[:2]
    return f(a)

run(fn)  # works
run(torch.compile(fn, backend='aot_eager'))  # fails
