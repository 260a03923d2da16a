# Eager's `select_scatter` keeps an input's overlap in its result, and so changes other elements.
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

def fn(a, b):
    v0 = a.select_scatter(b, 1, 25)
    return v0

def make_inputs():
    a = torch.arange(1.0, 68).as_strided((2, 33, 2), (33, 1, 1))
    b = torch.arange(11.0, 15).view(2, 2)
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

expected = on_dense_copies(fn)(*make_inputs())
actual = fn(*make_inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
