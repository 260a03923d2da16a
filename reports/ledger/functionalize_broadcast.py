# With `remove="mutations_and_views"`, `broadcast_tensors` returns copies, which miss a later write.
import torch

def fn(a, b, c, d):
    v0 = torch.broadcast_tensors(a, b, d, c)
    b.add_(1)
    return v0

def run(wrap):
    s0 = torch.arange(1.0, 3)
    s1 = torch.arange(11.0, 12)
    s2 = torch.arange(21.0, 22)
    s3 = torch.arange(31.0, 32)
    views = lambda s0, s1, s2, s3: (s0[:], s1[:], s2[:], s3[:])
    result = wrap(lambda *s: fn(*views(*s)))(s0, s1, s2, s3)
    return result[1]

expected = run(lambda f: f)
actual = run(lambda f: torch.func.functionalize(f, remove="mutations_and_views"))
torch.testing.assert_close(actual, expected, equal_nan=True)
