# `scan` cannot be compiled without `fullgraph=True`, and raises in place of falling back.
import torch

def fn(a, b):
    def _scan0(_carry, _row):
        a = _carry + _row
        v0 = a + 5
        return v0.clone(memory_format=torch.contiguous_format), v0.clone()
    v0 = torch._higher_order_ops.scan(_scan0, a.clone(memory_format=torch.contiguous_format), b)[1][-1]
    return v0

a = torch.tensor([1.0, 2.0])
b = torch.tensor([11.0])
fn(a, b)  # works
torch.compile(fn)(a, b)  # fails
