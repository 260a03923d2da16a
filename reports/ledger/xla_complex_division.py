# Dividing complex tensors gives `float32`, and loses the imaginary part.
import torch
import torch_xla
from torch.utils._pytree import tree_leaves

def fn(a, b):
    v0 = a / b
    return v0

def make_inputs():
    a = torch.tensor([-1.115, -0.3856]).to(torch.complex64)
    b = torch.arange(11, 12).to(torch.complex64)
    return (a, b)

def whole_storage(x):
    return x.new_empty(0).set_(x.untyped_storage())

def tensors(x):
    return [leaf for leaf in tree_leaves(x) if torch.is_tensor(leaf)]

def run(f, device):
    given = make_inputs()
    s0 = whole_storage(tensors(given)[0].detach()).to(device)
    s1 = whole_storage(tensors(given)[1].detach()).to(device)
    args = (s0[:], s1[:])
    result = f(*args)
    return result.dtype

expected = run(fn, "cpu")
actual = run(fn, "xla")
assert actual == expected, (actual, expected)
