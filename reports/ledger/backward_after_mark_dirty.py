# The backward pass recomputes a value from an input that `mark_dirty` has since marked, and raises.
import torch

class MarkDirty0(torch.autograd.Function):
    @staticmethod
    def forward(ctx, b):
        pass
        ctx.mark_dirty(b)
        return b

    @staticmethod
    def backward(ctx, gradient):
        return gradient * 3

def fn(a, b):
    v0 = b + 5
    v1 = a * v0
    MarkDirty0.apply(b)
    return v1

def run(f):
    a = torch.tensor([1.0]).requires_grad_()
    b = torch.tensor([11.0])
    result = f(a, b)
    incoming = torch.linspace(1, 2, result.numel()).view(result.shape).to(result)
    torch.autograd.backward(result, incoming)
    return result

run(fn)  # works
run(torch.compile(fn, backend='aot_eager'))  # fails
