# The backward pass recomputes a value from an input that the forward pass has since overwritten.
import torch
from torch.utils._pytree import tree_leaves

def fn(a, b):
    v0 = b + 5
    v1 = a * v0
    b.add_(1)
    return v1

def make_inputs():
    a = torch.arange(1.0, 3)
    b = torch.arange(11.0, 13)
    a.requires_grad_()
    return (a, b)

def tensors(x):
    return [leaf for leaf in tree_leaves(x) if torch.is_tensor(leaf)]

def run(f):
    args = make_inputs()
    result = f(*args)
    outputs = [x for x in tensors(result) if x.requires_grad]
    incoming = [torch.linspace(1, 2, x.numel()).view(x.shape).to(x) for x in outputs]
    (gradient,) = torch.autograd.grad(outputs, args[0], incoming, materialize_grads=True)
    return gradient

expected = run(fn)
actual = run(torch.compile(fn, backend="aot_eager"))
torch.testing.assert_close(actual, expected, equal_nan=True)
