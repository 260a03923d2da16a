# Eager's `median` and `nanmedian` over a dim with stride 0 read past the tensor.
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

def fn(a):
    v0 = torch.masked.median(a, 0, mask=None)
    return v0

def make_inputs():
    a = torch.arange(1.0, 4)[:1].expand(3)
    return (a,)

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
