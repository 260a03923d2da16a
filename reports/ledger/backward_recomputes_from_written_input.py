# The backward pass recomputes a value from an input that the forward pass has since overwritten.
import torch

def fn(a, b):
    v0 = b + 5
    v1 = a * v0
    b.add_(1)
    return v1

def run(f):
    a = torch.tensor([1.0, 2.0]).requires_grad_()
    b = torch.tensor([11.0, 12.0])
    result = f(a, b)
    incoming = torch.linspace(1, 2, result.numel()).view(result.shape).to(result)
    return torch.autograd.grad(result, a, incoming, materialize_grads=True)[0]

expected, actual = run(fn), run(torch.compile(fn, backend='aot_eager'))
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
