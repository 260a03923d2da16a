# Eager's `linear` of a vector resizes a stepped `out=` tensor, and overwrites the elements in its gaps.
import torch

a = torch.tensor([1.0, 2.0])
b = torch.tensor([[11.0, 12.0], [13.0, 14.0]])
actual = torch.tensor([21.0, 22.0, 23.0])
expected = actual.clone()
expected[::2] = torch.nn.functional.linear(a, b)
torch.nn.functional.linear(a, b, out=actual[::2])
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
