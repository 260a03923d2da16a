# Tracing the sum of a zero tensor and a number hands that number to `expand`.
import torch

def fn(a):
    return a + 5

a = torch.tensor([1.0, 2.0])
a = torch._efficientzerotensor(a.shape, dtype=a.dtype)
fn(a)  # works
torch.compile(fn, backend='aot_eager')(a)  # fails
