# With `dynamic=True`, a `scan` over an interpolated tensor fails an assertion in the pattern matcher.
import torch

def fn(a, b):
    v0 = torch.nn.functional.interpolate(a, scale_factor=(1.1, 1.1), mode="bicubic")
    def _scan0(_carry, _row):
        v0 = _carry + _row
        v1 = torch.mul(v0, a)
        return v1.clone(memory_format=torch.contiguous_format), v1.clone()
    v1 = torch._higher_order_ops.scan(_scan0, v0.clone(memory_format=torch.contiguous_format), b)[1][-1]
    return v1

a = ((torch.arange(6, 22) * 5 % 17 - 8.5) / 4).view(2, 2, 2, 2)
b = ((torch.arange(5, 37) * 11 % 37 - 18.5) / 8).view(2, 2, 2, 2, 2)
fn(a, b)  # works
torch.compile(fn, dynamic=True)(a, b)  # fails
