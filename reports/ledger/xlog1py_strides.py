# `xlog1py` takes its layout from the other operand.
import torch

def fn(a, b):
    return torch.special.xlog1py(a, b)

a = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
b = torch.tensor([11.0, 12.0, 13.0, 14.0]).view(2, 2).t()
expected, actual = fn(a, b).squeeze().stride(), torch.compile(fn)(a, b).squeeze().stride()
assert actual == expected, f"{actual=}\n{expected=}"
