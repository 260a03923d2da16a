# `pinverse` and `linalg.pinv` raise for a batch of matrices.
import torch
import torch_xla
import torch.utils._pytree
from torch import Tensor
from torch.utils import _pytree as pytree

def fn(a):
    v0 = torch.pinverse(a)
    return v0

def make_inputs():
    a = torch.tensor([-1.115, -0.3856, -0.1023, -0.0059101, -0.71379, 0.55517, -0.88523, -0.44786, 0.12392, -0.35154, -0.075982, -0.08381, 0.6581, 0.58918, 0.046394, 0.10457, -0.527, 0.60509]).view((2, 3, 3)).to(torch.float32)
    return (a,)

def whole_storage(x):
    return x.new_empty(0).set_(x.untyped_storage())

def tensors_in(tree):
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, Tensor)]

def run(f, device):
    given = make_inputs()
    s0 = whole_storage(tensors_in(given)[0].detach()).to(device)
    args = (s0.view(2, 3, 3),)
    result = f(*args)
    torch_xla.sync(wait=True)
    [x.cpu() for x in torch.utils._pytree.tree_leaves([result, args, s0]) if torch.is_tensor(x)]
    return result

run(fn, "cpu")  # works
run(fn, "xla")  # fails
