# In half precision, an expanded operand decides the layout of a sum.
import torch

def fn(a, b):
    return a + b

a = torch.tensor([1.0, 2.0], dtype=torch.bfloat16).view(1, 2).expand(2, 2)
b = torch.tensor([11.0, 12.0, 13.0, 14.0], dtype=torch.bfloat16).view(2, 2).t()
expected, actual = fn(a, b).squeeze().stride(), torch.compile(fn)(a, b).squeeze().stride()
assert actual == expected, f"{actual=}\n{expected=}"
