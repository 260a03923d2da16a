# The tree manager does not find the result of `cond` in its memory pool.
import torch
from torch import Tensor
from torch.utils import _pytree as pytree

def fn(a, b):
    def _cond0_true(a):
        v0 = a + 5
        return v0
    def _cond0_false(a):
        v0 = a + 5
        return v0
    v0 = torch.cond(b.sum() > 0, _cond0_true, _cond0_false, (a,))
    return v0

def graphed(fn, mutated, **options):
    compiled = torch.compile(fn, **options)
    def call(*args):
        for at, x in enumerate(tensors_in(args)):
            if at in mutated:
                torch._dynamo.mark_static_address(x, guard=False)
        torch.compiler.cudagraph_mark_step_begin()
        return compiled(*args)
    return call

def tensors_in(tree):
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, Tensor)]

a = torch.tensor([1.0, 2.0]).to("cuda")
b = torch.tensor([11.0]).to("cuda")
fn(a, b)  # works
graphed(fn, mutated=[], mode='reduce-overhead')(a, b)  # fails
torch.ones(1).to("cuda").cpu()  # a device reports its errors late
