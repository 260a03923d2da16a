# After `set_`, a tensor that was empty is still traced as empty.
import torch

def fn(a):
    v0 = a.new_empty(0)
    v0.set_(a)
    v1 = v0.view_as(v0)
    return v1

def make_inputs():
    a = torch.arange(1.0, 3)
    return (a,)

fn(*make_inputs())  # works
torch.compile(fn, backend="aot_eager")(*make_inputs())  # fails
