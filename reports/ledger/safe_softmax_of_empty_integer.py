# The decomposition of `_safe_softmax` fills an integer tensor with an infinity.
import torch

def fn(a):
    return torch.ops.aten._safe_softmax.default(a, dim=0)

a = torch.empty((0,), dtype=torch.int8)
fn(a)  # works
torch.compile(fn)(a)  # fails
