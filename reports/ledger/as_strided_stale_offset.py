# `as_strided` with an absolute offset is compiled for the first call's storage offset.
import torch

def fn(a):
    v0 = a.as_strided((3, 3), (1, 3), 0)
    v1 = v0 + 5
    return v1

def make_calls():
    calls = []
    a = torch.arange(1.0, 67)[64:]
    calls.append((a,))
    a = torch.arange(11.0, 29)[16:]
    calls.append((a,))
    return calls

def run(f):
    for args in make_calls():
        result = f(*args)
    return result

expected = run(fn)
actual = run(torch.compile(fn))
torch.testing.assert_close(actual, expected, equal_nan=True)
