# The decomposition of `view_copy` takes a view first, which a permuted input refuses.
import torch

def fn(a):
    v0 = torch.view_copy(a, (5, -1, 5))
    return v0

def make_inputs():
    a = torch.arange(1.0, 51).view(2, 25).t()
    return (a,)

fn(*make_inputs())  # works
torch.compile(fn, backend="aot_eager_decomp_partition")(*make_inputs())  # fails
