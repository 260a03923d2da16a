# With a half input and a `float32` target, `huber_loss` returns `float32`, where eager keeps the half type.
import torch

def fn(a, b):
    return torch.nn.functional.huber_loss(a, b)

a = torch.tensor([1.0, 2.0], dtype=torch.bfloat16)
b = torch.tensor([11.0, 12.0])
expected, actual = fn(a, b).dtype, torch.compile(fn)(a, b).dtype
assert actual == expected, f"{actual=}\n{expected=}"
