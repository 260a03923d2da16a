# A view that is made under `no_grad` and returned passes a gradient to its input.
import torch
from torch import Tensor
from torch.utils import _pytree as pytree

def fn(a):
    with torch.no_grad():
        v0 = a.view_as(a)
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

expected, actual = run(fn), run(torch.compile(fn, backend='aot_eager'))
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
