# The backward pass of a block without autocast runs under the caller's autocast, and loses precision.
import torch

def fn(a, b, c):
    with torch.autocast("cpu", enabled=False):
        v0 = torch.nn.functional.linear(a, b, c)
    return v0

def run(f):
    a = torch.tensor([[[1.0, 2.0]], [[3.0, 4.0]]]).requires_grad_()
    b = torch.tensor([[11.0, 12.0], [13.0, 14.0]]).requires_grad_()
    c = torch.tensor([21.0, 22.0])
    with torch.autocast("cpu", torch.bfloat16):
        result = f(a, b, c)
    incoming = torch.linspace(1, 2, result.numel()).view(result.shape).to(result)
    return torch.autograd.grad(result, a, incoming, materialize_grads=True)[0]

expected, actual = run(fn), run(torch.compile(fn, backend='aot_eager'))
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
