# `diagonal_scatter` returns offset 0, where eager keeps the input's.
import torch

def fn(a, b):
    return a.diagonal_scatter(b)

a = torch.arange(1.0, 6)[1:].view(2, 2)
b = torch.tensor([11.0, 12.0])
expected, actual = fn(a, b).storage_offset(), torch.compile(fn)(a, b).storage_offset()
assert actual == expected, f"{actual=}\n{expected=}"
