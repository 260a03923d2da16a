# Tracing the backward pass of `mse_loss` divides by zero for an empty input.
import torch
from torch.utils._pytree import tree_leaves

def fn(a, b):
    v0 = torch.nn.functional.mse_loss(a, b)
    return v0

def make_inputs():
    a = torch.arange(1.0, 1)
    b = torch.arange(11.0, 11)
    a.requires_grad_()
    b.requires_grad_()
    return (a, b)

def tensors(x):
    return [leaf for leaf in tree_leaves(x) if torch.is_tensor(leaf)]

def run(f):
    args = make_inputs()
    result = f(*args)
    outputs = [x for x in tensors(result) if x.requires_grad]
    incoming = [torch.linspace(1, 2, x.numel()).view(x.shape).to(x) for x in outputs]
    torch.autograd.backward(outputs, incoming)
    return result

run(fn)  # works
run(torch.compile(fn, backend="aot_eager"))  # fails
