# After `set_`, a tensor that was empty is still traced as empty.
import torch

def fn(a):
    v0 = a.new_empty(0)
    v0.set_(a)
    return v0.view_as(v0)

def run(f):
    a = torch.tensor([1.0, 2.0])
    return f(a)

run(fn)  # works
run(torch.compile(fn, backend='aot_eager'))  # fails
