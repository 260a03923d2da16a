# `max` of the `sign` of an `int16` tensor gives C++ that does not compile.
import torch

def fn(a):
    v0 = torch.sign(a)
    v1, v2 = v0.max(-1)
    return v1

a = torch.tensor([1, 2], dtype=torch.int16)
fn(a)  # works
torch.compile(fn)(a)  # fails
