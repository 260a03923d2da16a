# `embedding_bag` with `mode="max"` gives 0 where the maximum is negative.
import torch
import torch_xla
from torch import Tensor
from torch.utils import _pytree as pytree

def fn(a, b):
    v0 = torch.nn.functional.embedding_bag(a, b, mode="max")
    return v0

def make_inputs():
    a = ((torch.arange(3, 33) * 14 % 31 - 15.5) / 4).view(10, 3)
    b = torch.tensor([[5, 1, 6], [5, 6, 4], [2, 5, 5]])
    return (a, b)

def whole_storage(x):
    return x.new_empty(0).set_(x.untyped_storage())

def tensors_in(tree):
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, Tensor)]

def run(f, device):
    given = make_inputs()
    s0 = whole_storage(tensors_in(given)[0].detach()).to(device)
    s1 = whole_storage(tensors_in(given)[1].detach()).to(device)
    args = (s0.view(10, 3), s1.view(3, 3))
    return f(*args)

expected, actual = run(fn, "cpu"), run(fn, "xla")
torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False, msg=f"{actual=}\n{expected=}")
