# The decomposition of `view_copy` takes a view first, which a permuted input refuses.
import torch

def fn(a):
    return torch.view_copy(a, (1, -1, 1))

a = torch.tensor([1.0, 2.0, 3.0, 4.0]).view(2, 2).t()
fn(a)  # works
torch.compile(fn, backend='aot_eager_decomp_partition')(a)  # fails
