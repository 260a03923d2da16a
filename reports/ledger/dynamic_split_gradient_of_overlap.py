# With `dynamic=True`, the gradient through `tensor_split` of an input that overlaps itself is wrong.
import torch
from torch import Tensor
from torch.utils import _pytree as pytree

def fn(a):
    return torch.tensor_split(a, (2, 1), 1)

def tensors_in(tree):
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, Tensor)]

def run(f):
    a = torch.tensor([1.0, 2.0, 3.0]).as_strided((2, 2), (1, 1))
    a.requires_grad_()
    result = f(a)
    outputs = [x for x in tensors_in(result) if x.requires_grad]
    incoming = [torch.linspace(1, 2, x.numel()).view(x.shape).to(x) for x in outputs]
    return torch.autograd.grad(outputs, a, incoming, materialize_grads=True)[0]

expected, actual = run(fn), run(torch.compile(fn, dynamic=True, backend='aot_eager'))
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
