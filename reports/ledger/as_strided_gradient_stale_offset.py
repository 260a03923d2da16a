# The gradient of `as_strided_copy` is computed for the first call's storage offset.
import torch

def fn(a):
    return torch.as_strided_copy(a, (2, 2), (1, 2), storage_offset=1)

def run(f):
    a = torch.arange(1.0, 13)[1:3]
    a.requires_grad_()
    result = f(a)
    incoming = torch.linspace(1, 2, result.numel()).view(result.shape).to(result)
    (gradient,) = torch.autograd.grad(result, a, incoming, materialize_grads=True)
    a = torch.arange(11.0, 23)[2:4]
    a.requires_grad_()
    result = f(a)
    incoming = torch.linspace(1, 2, result.numel()).view(result.shape).to(result)
    return torch.autograd.grad(result, a, incoming, materialize_grads=True)[0]

expected, actual = run(fn), run(torch.compile(fn, backend='aot_eager'))
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
