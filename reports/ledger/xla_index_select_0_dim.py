# `index_select` raises for a 0-dim tensor.
import torch
import torch_xla
from torch.utils._pytree import tree_leaves

def fn(a, b):
    v0 = torch.index_select(a, 0, b)
    return v0

def make_inputs():
    a = torch.arange(1.0, 2)[0]
    b = torch.tensor([0]).to(torch.int64)
    return (a, b)

def whole_storage(x):
    return x.new_empty(0).set_(x.untyped_storage())

def tensors(x):
    return [leaf for leaf in tree_leaves(x) if torch.is_tensor(leaf)]

def run(f, device):
    given = make_inputs()
    s0 = whole_storage(tensors(given)[0].detach()).to(device)
    s1 = whole_storage(tensors(given)[1].detach()).to(device)
    args = (s0[0], s1[:])
    result = f(*args)
    torch_xla.sync(wait=True)
    return result

run(fn, "cpu")  # works
run(fn, "xla")  # fails
