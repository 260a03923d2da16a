# Under `torch.func.grad`, the custom backward of an `autograd.Function` is dropped.
import torch
from torch import Tensor
from torch.utils import _pytree as pytree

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

def tensors_in(tree):
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, Tensor)]

def is_differentiable(output):
    base = output._base
    is_cut_off = output.grad_fn is None and base is not None and base.requires_grad
    return output.requires_grad and (not is_cut_off)

def run(f):
    a = torch.tensor([1.0, 2.0]).requires_grad_()
    result = f(a)
    outputs = [x for x in tensors_in(result) if is_differentiable(x)]
    incoming = [torch.linspace(1, 2, x.numel()).view(x.shape).to(x) for x in outputs]
    return torch.autograd.grad([*outputs, a], a, [*incoming, a * 0])[0]

expected, actual = run(fn), run(torch.compile(fn, backend='eager'))
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
