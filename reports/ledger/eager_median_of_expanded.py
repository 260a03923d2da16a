# Eager's `median` and `nanmedian` over a dim with stride 0 read past the tensor.
import torch

a = torch.arange(1.0, 4)[:1].expand(3)
expected, actual = a.contiguous().median(0).values, a.median(0).values
torch.testing.assert_close(actual, expected)
