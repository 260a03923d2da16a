# `diagonal_scatter` returns offset 0, where eager keeps the input's.
import torch

def fn(a, b):
    v0 = a.diagonal_scatter(b, 0)
    return v0

def make_inputs():
    a = torch.arange(1.0, 6)[1:].view(2, 2)
    b = torch.arange(11.0, 13)
    return (a, b)

def run(f):
    args = make_inputs()
    result = f(*args)
    return result.storage_offset()

expected = run(fn)
actual = run(torch.compile(fn))
assert actual == expected, (actual, expected)
