# With `while_loop`, the second call fails an assertion on the type of an input.
import functools
import torch
from torch import Tensor
from torch.utils import _pytree as pytree

def fn(a):
    def _while_loop0(_i, a):
        v0 = a + 5
        return _i + 1, v0.clone(memory_format=torch.contiguous_format)
    v0 = torch.while_loop(lambda _i, _: _i < 3, _while_loop0, (a.new_zeros((), dtype=torch.int64), a.clone(memory_format=torch.contiguous_format)))[1]
    return v0

def make_inputs():
    a = torch.empty((0,))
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
    torch.ones(1).to(device).cpu()  # a device reports its errors late
    return result

run(fn, "cuda")  # works
run(graphed(fn, mutated=[], mode='reduce-overhead'), "cuda")  # fails
