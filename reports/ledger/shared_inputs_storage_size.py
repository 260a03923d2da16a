# With a write to inputs that share a storage, a second call on a longer storage fails an assertion.
import torch

def fn(a, b):
    b.add_(1)
    return a

def make_calls():
    calls = []
    s0 = torch.arange(1.0, 5)
    a = s0[:2]
    b = s0[:2]
    calls.append((a, b))
    s0 = torch.arange(11.0, 19)
    a = s0[:2]
    b = s0[:2]
    calls.append((a, b))
    return calls

def run(f):
    for args in make_calls():
        result = f(*args)
    return result

run(fn)  # works
run(torch.compile(fn))  # fails
