# `any` of a `uint8` tensor gives `bool`, where eager gives `uint8`.
import torch

def fn(a):
    v0 = a.any(0, keepdim=True)
    return v0

def make_inputs():
    a = torch.arange(1, 3).to(torch.uint8)
    return (a,)

def run(f):
    args = make_inputs()
    result = f(*args)
    return result.dtype

expected = run(fn)
actual = run(torch.compile(fn))
assert actual == expected, (actual, expected)
