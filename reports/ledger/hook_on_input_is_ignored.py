# A gradient hook on an input of the graph misses the gradients from inside that graph.
import torch

def fn(a, b):
    a.index_copy_(0, torch.tensor([4, 5, 6]), b)
    if a.requires_grad:
        a.register_hook(lambda g: g if g is None else g * 3)
    v0 = a + 5
    return v0

def run(f):
    a = torch.arange(1.0, 12)
    b = torch.tensor([11.0, 12.0, 13.0]).requires_grad_()
    result = f(a, b)
    incoming = torch.linspace(1, 2, result.numel()).view(result.shape).to(result)
    return torch.autograd.grad(result, b, incoming, materialize_grads=True)[0]

expected, actual = run(fn), run(torch.compile(fn, backend='aot_eager'))
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
