# Eager's `select_scatter` keeps an input's overlap in its result, and so changes other elements.
import torch

def fn(a, b):
    return a.select_scatter(b, 0, 1)

a = torch.tensor([1.0, 2.0, 3.0]).as_strided((2, 2), (1, 1))
b = torch.tensor([11.0, 12.0])
expected = fn(torch.clone(a, memory_format=torch.contiguous_format), torch.clone(b, memory_format=torch.contiguous_format))
actual = fn(a, b)
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
