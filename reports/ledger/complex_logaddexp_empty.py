# The decomposition of a complex `logaddexp` raises for an empty tensor.
import torch

def fn(a, b):
    return torch.logaddexp(a, b)

a = torch.empty((0, 0), dtype=torch.complex64)
b = torch.tensor([complex(11.0, 0.0)])
fn(a, b)  # works
torch.compile(fn, backend='aot_eager_decomp_partition')(a, b)  # fails
