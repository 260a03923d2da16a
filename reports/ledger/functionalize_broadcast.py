# With `remove="mutations_and_views"`, `broadcast_tensors` returns copies, which miss a later write.
import torch
import torch.func

def fn(a, b, c, d):
    v0 = torch.broadcast_tensors(a, b, d, c)
    b.add_(1)
    return v0

def run(f, wrap):
    s0 = torch.tensor([1.0, 2.0])
    s1 = torch.tensor([11.0])
    s2 = torch.tensor([21.0])
    s3 = torch.tensor([31.0])
    views = lambda s0, s1, s2, s3: (s0[:], s1[:], s2[:], s3[:])
    result = wrap(lambda *s: f(*views(*s)))(s0, s1, s2, s3)
    return result[1]

expected = run(fn, lambda f: f)
actual = run(fn, lambda f: torch.func.functionalize(f, remove='mutations_and_views'))
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
