# A gradient hook on a view of an input is dropped if a view of that view is returned.
import torch

def fn(a):
    v0 = a.view_as(a)
    if v0.requires_grad:
        v0.register_hook(lambda g: g if g is None else g * 3)
    v1 = v0.view_as(v0)
    return v1

def run(f):
    a = torch.tensor([1.0]).requires_grad_()
    result = f(a)
    incoming = torch.linspace(1, 2, result.numel()).view(result.shape).to(result)
    return torch.autograd.grad(result, a, incoming, materialize_grads=True)[0]

expected, actual = run(fn), run(torch.compile(fn, backend='aot_eager'))
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
