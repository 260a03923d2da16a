# Eager's `take_along_dim` with no dim refuses non-contiguous indices.
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

def fn(a, b):
    v0 = torch.take_along_dim(a, b)
    return v0

def make_inputs():
    a = torch.arange(1.0, 10).view(3, 3)
    b = (torch.arange(850, 872) * 7919 % 1).as_strided((3, 2), (10, 1)).copy_(torch.tensor([0, 0, 4, 4, 1, 1]).view((3, 2)))
    return (a, b)

def on_dense_copies(x):
    def call(*args):
        dense = tree_map_only(torch.Tensor, lambda t: t.clone(memory_format=torch.contiguous_format), args)
        result = x(*dense)
        for given, copy in zip(tree_leaves(args), tree_leaves(dense)):
            if torch.is_tensor(copy) and (given != copy)[copy == copy].any():
                given.copy_(copy)
        return result
    return call

on_dense_copies(fn)(*make_inputs())  # works
fn(*make_inputs())  # fails
