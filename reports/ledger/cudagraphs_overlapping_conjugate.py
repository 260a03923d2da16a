# A replay drops the conjugate bit of an input that overlaps itself.
import functools
import torch
from torch import Tensor
from torch.utils import _pytree as pytree

def fn(a):
    v0 = a + 5
    return v0

def make_inputs():
    a = torch.tensor([-1.75+0.25j, -0.75+1.75j, 0.25-2.25j]).as_strided((2, 2), (1, 1))
    a = a.conj()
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

def graphed(fn, mutated, **options):
    compiled = torch.compile(fn, **options)
    def call(*args):
        for at, x in enumerate(tensors_in(args)):
            if at in mutated:
                torch._dynamo.mark_static_address(x, guard=False)
        torch.compiler.cudagraph_mark_step_begin()
        return compiled(*args)
    return call

def run(f, device):
    args = moved(make_inputs(), device)
    for _ in range(2):  # with fresh values each time
        for x in filter(torch.is_floating_point, tensors_in(args)):
            whole_storage(x.detach()).mul_(0.875)
        result = f(*args)
    return result

expected, actual = run(fn, "cuda"), run(graphed(fn, mutated=[], mode='reduce-overhead'), "cuda")
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
