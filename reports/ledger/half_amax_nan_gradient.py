# In `bfloat16`, `amax` of a `batch_norm` has a NaN gradient: the recomputed input no longer equals the maximum.
import torch

def fn(a, b, c, d, e):
    v0 = torch.nn.functional.batch_norm(e, a, b, c, d)
    return v0.amax(3)

def run(f):
    a = torch.tensor([1.0, 2.0], dtype=torch.bfloat16)
    b = torch.tensor([11.0, 12.0], dtype=torch.bfloat16)
    c = torch.tensor([21.0, 22.0], dtype=torch.bfloat16).requires_grad_()
    d = torch.tensor([31.0, 32.0], dtype=torch.bfloat16).requires_grad_()
    e = torch.arange(41, 57).to(torch.bfloat16).view(2, 2, 2, 2)
    result = f(a, b, c, d, e)
    incoming = torch.linspace(1, 2, result.numel()).view(result.shape).to(result)
    return torch.autograd.grad(result, c, incoming, materialize_grads=True)[0]

expected, actual = run(fn), run(torch.compile(fn))
torch.testing.assert_close(actual[0], expected[0], rtol=0, atol=1e+300, equal_nan=True, msg=f"{actual=}\n{expected=}")
