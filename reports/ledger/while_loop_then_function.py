# An `autograd.Function` after a `while_loop` fails an assertion on an unbacked symbol.
import torch

class AutogradFunction1(torch.autograd.Function):
    @staticmethod
    def forward(b, v0):
        v1 = v0 + 5
        return v1

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(inputs[0])

    @staticmethod
    def backward(ctx, gradient):
        return ctx.saved_tensors[0] * gradient.sum(), None

def fn(a, b):
    def _while_loop0(_i, a):
        v0 = a + 5
        return _i + 1, v0.clone(memory_format=torch.contiguous_format)
    v0 = torch.while_loop(lambda _i, _: _i < 1, _while_loop0, (a.new_zeros((), dtype=torch.int64), a.clone(memory_format=torch.contiguous_format)))[1]
    v1 = AutogradFunction1.apply(b, v0)
    return v1

def run(f):
    a = torch.tensor([1.0, 2.0]).requires_grad_()
    b = torch.tensor([11.0]).requires_grad_()
    result = f(a, b)
    incoming = torch.linspace(1, 2, result.numel()).view(result.shape).to(result)
    torch.autograd.backward(result, incoming)
    return result

run(fn)  # works
run(torch.compile(fn, backend='eager'))  # fails
