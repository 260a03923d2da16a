# With a write to inputs that share a storage, a second call on a longer storage fails an assertion.
import torch

def fn(a, b):
    b.add_(1)
    return a

def run(f):
    s0 = torch.arange(1.0, 13)
    a = s0[:2]
    b = s0[:2]
    f(a, b)
    s0 = torch.arange(11.0, 36)
    a = s0[:2]
    b = s0[:2]
    return f(a, b)

run(fn)  # works
run(torch.compile(fn))  # fails
