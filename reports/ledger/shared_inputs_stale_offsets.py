# With a write to inputs that share a storage, a second call runs with the first call's offsets.
import torch

def fn(a, b):
    b.add_(1)
    return a

def make_calls():
    calls = []
    s0 = torch.arange(1.0, 3)
    a = s0[:]
    b = s0[:]
    calls.append((a, b))
    s0 = torch.arange(11.0, 77)
    a = s0[:2]
    b = s0[64:]
    calls.append((a, b))
    return calls

def run(f):
    for args in make_calls():
        result = f(*args)
    return result

expected = run(fn)
actual = run(torch.compile(fn, backend="aot_eager"))
torch.testing.assert_close(actual, expected, equal_nan=True)
