# Eager's `narrow_copy` ignores the strides of its `out=` tensor.
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

def fn(a, b):
    torch.narrow_copy(a, 2, 1, 2, out=b)

def make_inputs():
    a = torch.arange(1.0, 28).view(3, 3, 3)
    b = torch.arange(11.0, 109).as_strided((3, 3, 2), (46, 2, 1))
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

def run(f):
    args = make_inputs()
    result = f(*args)
    return args[1]

expected = run(on_dense_copies(fn))
actual = run(fn)
torch.testing.assert_close(actual, expected, equal_nan=True)
