# `torch.func.grad` of an `autograd.Function` fails an internal assertion.
import io
import torch

class AutogradFunction1(torch.autograd.Function):
    @staticmethod
    def forward(a):
        v0 = a + 5
        return v0

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(inputs[0])

    @staticmethod
    def backward(ctx, gradient):
        return ctx.saved_tensors[0] * gradient.sum()

def fn(a):
    def _func_grad0(a):
        v0 = AutogradFunction1.apply(a)
        return v0.sum()
    v0 = torch.func.grad(_func_grad0)(a)
    return v0

def through_export(fn, *, strict):
    def call(*args):
        module, file = (torch.nn.Module(), io.BytesIO())
        module.forward = fn
        torch.export.save(torch.export.export(module, args, strict=strict), file)
        return torch.export.load(io.BytesIO(file.getvalue())).module()(*args)
    return call

a = torch.tensor([1.0, 2.0])
fn(a)  # works
through_export(fn, strict=False)(a)  # fails
