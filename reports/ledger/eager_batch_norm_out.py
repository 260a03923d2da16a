# Eager's `_native_batch_norm_legit` with `out=` computes wrong statistics for a stepped input.
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

def fn(a, b, c, d, e, f, g, h):
    torch._native_batch_norm_legit(a, b, c, d, e, True, 0.5, 1e-05, out=(f, g, h))

def make_inputs():
    a = torch.arange(1.0, 4).as_strided((2, 1), (2, 1)).copy_(torch.tensor([-7.9506, 3.6116]).view((2, 1)))
    b = torch.tensor([-8.4784]).to(torch.float32)
    c = torch.tensor([-1.7658]).to(torch.float32)
    d = torch.tensor([2.3386]).to(torch.float32)
    e = torch.tensor([3.2998]).to(torch.float32)
    f = torch.arange(51.0, 53).view(2, 1)
    g = torch.arange(61.0, 62)
    h = torch.arange(71.0, 72)
    return (a, b, c, d, e, f, g, h)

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
    return args[3]

expected = run(on_dense_copies(fn))
actual = run(fn)
torch.testing.assert_close(actual, expected, equal_nan=True)
