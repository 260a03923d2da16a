# Eager's `take_along_dim` with no dim refuses non-contiguous indices.
import torch

a = torch.arange(1.0, 10).view(3, 3)
b = torch.tensor([[0, 4, 1], [0, 4, 1]]).t()
torch.take_along_dim(a, b.contiguous())  # works
torch.take_along_dim(a, b)  # fails
