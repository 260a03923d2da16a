# `signbit` misses a negative zero that comes from a libdevice function such as `trunc`.
import functools
import torch
from torch import Tensor
from torch.utils import _pytree as pytree

def fn(a):
    a.trunc_()
    v0 = torch.signbit(a)
    return v0

def make_inputs():
    a = torch.tensor([-1.25, 2.25, 0.25, -1.75])
    return (a,)

def tensors_in(tree):
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, Tensor)]

def whole_storage(x):
    return x.new_empty(0).set_(x.untyped_storage())

def moved(tree, device):
    storages = {}
    @functools.cache
    def move(x):
        flat = storages.setdefault(x.untyped_storage(), whole_storage(x.detach()).to(device))
        y = with_flags_of(x, flat.view(x.dtype).as_strided(x.shape, x.stride(), x.storage_offset()))
        vars(y).update(vars(x))
        return y.requires_grad_(x.requires_grad)
    return pytree.tree_map_only(Tensor, move, tree)

def with_flags_of(model, tensor):
    tensor = tensor.conj() if model.is_conj() else tensor
    return torch._neg_view(tensor) if model.is_neg() else tensor

def run(f, device):
    args = moved(make_inputs(), device)
    for _ in range(3):  # with fresh values each time
        for x in filter(torch.is_floating_point, tensors_in(args)):
            whole_storage(x.detach()).mul_(0.875)
        result = f(*args)
    return result

expected, actual = run(fn, "cuda"), run(torch.compile(fn), "cuda")
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
