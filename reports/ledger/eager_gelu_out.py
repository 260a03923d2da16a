# Eager's `gelu` never writes to a non-contiguous `out=` tensor.
import torch

a = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
b = torch.tensor([11.0, 12.0, 13.0, 14.0]).view(2, 2).t()
expected, actual = torch.nn.functional.gelu(a), torch.nn.functional.gelu(a, out=b)
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
