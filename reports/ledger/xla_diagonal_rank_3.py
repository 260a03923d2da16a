# `diagonal` of a tensor of rank 3 returns other elements.
import torch
import torch_xla

a = torch.arange(1.0, 19).view(3, 3, 2)
expected, actual = a.diagonal(), a.to("xla").diagonal().cpu()
torch.testing.assert_close(actual, expected)
