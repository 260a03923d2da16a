# The gradient of `celu` is wrong for negative inputs.
import torch
import torch_xla
from torch.utils._pytree import tree_leaves

def fn(a):
    v0 = torch.nn.functional.celu(a)
    return v0

def tensors(x):
    return [leaf for leaf in tree_leaves(x) if torch.is_tensor(leaf)]

def run(f, device):
    s0 = ((torch.arange(3, 5) * 8 % 11 - 5.5) / 2).to(device)
    args = (s0[:].requires_grad_(),)
    result = f(*args)
    outputs = [x for x in tensors(result) if x.requires_grad]
    incoming = [torch.linspace(1, 2, x.numel()).view(x.shape).to(x) for x in outputs]
    (gradient,) = torch.autograd.grad(outputs, args[0], incoming, materialize_grads=True)
    return gradient

torch.zeros(1).to("xla")
expected = run(fn, "cpu")
actual = run(fn, "xla")
torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False)
