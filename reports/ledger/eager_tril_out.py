# Eager's `tril` writes wrong values to an `out=` tensor whose batch dims are permuted.
import torch

a = torch.arange(1.0, 17).view(2, 2, 2, 2)
b = torch.arange(11.0, 27).view(2, 2, 2, 2).permute(0, 3, 1, 2)
expected, actual = torch.tril(a), torch.tril(a, out=b)
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
