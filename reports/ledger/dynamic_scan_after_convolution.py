# With `dynamic=True`, the backward graph of a `scan` over a convolution's result cannot be partitioned.
import torch

def fn(a, b, c, d):
    v0 = torch.nn.functional.conv1d(a, b, c, dilation=(2,))
    def _scan0(_carry, _row):
        v0 = _carry + _row
        v1 = v0 + 1
        return v1.clone(memory_format=torch.contiguous_format), v1.clone()
    v1 = torch._higher_order_ops.scan(_scan0, v0.clone(memory_format=torch.contiguous_format), d)[1][-1]
    return v1

def run(f):
    a = torch.arange(1, 45).to(torch.bfloat16).view(2, 2, 11)
    b = torch.tensor([[[11.0, 12.0], [13.0, 14.0]]], dtype=torch.bfloat16)
    c = torch.tensor([21.0], dtype=torch.bfloat16)
    d = torch.arange(31, 49).to(torch.bfloat16).view(2, 1, 9)
    a.requires_grad_()
    result = f(a, b, c, d)
    incoming = torch.linspace(1, 2, result.numel()).view(result.shape).to(result)
    torch.autograd.backward(result, incoming)
    return result

run(fn)  # works
run(torch.compile(fn, dynamic=True, backend='eager'))  # fails
