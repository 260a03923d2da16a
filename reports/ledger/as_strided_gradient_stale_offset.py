# The gradient of `as_strided_copy` is computed for the first call's storage offset.
import torch
from torch.utils._pytree import tree_leaves

def fn(a):
    v0 = torch.as_strided_copy(a, (2, 2), (1, 2), storage_offset=1)
    return v0

def make_calls():
    calls = []
    a = torch.arange(1.0, 521)[1:3]
    a.requires_grad_()
    calls.append((a,))
    a = torch.arange(11.0, 531)[2:4]
    a.requires_grad_()
    calls.append((a,))
    return calls

def tensors(x):
    return [leaf for leaf in tree_leaves(x) if torch.is_tensor(leaf)]

def run(f):
    for args in make_calls():
        result = f(*args)
        outputs = [x for x in tensors(result) if x.requires_grad]
        incoming = [torch.linspace(1, 2, x.numel()).view(x.shape).to(x) for x in outputs]
        (gradient,) = torch.autograd.grad(outputs, args[0], incoming, materialize_grads=True)
    return gradient

expected = run(fn)
actual = run(torch.compile(fn, backend="aot_eager"))
torch.testing.assert_close(actual, expected, equal_nan=True)
