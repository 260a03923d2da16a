# Eager's `dstack` leaves its `out=` tensor unwritten if that has an odd stride on a dim of size 1.
import torch

a = torch.tensor([[1.0]])
b = torch.tensor([11.0]).as_strided((1, 1, 1), (3, 1, 100))
expected, actual = torch.dstack((a,)), torch.dstack((a,), out=b)
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
