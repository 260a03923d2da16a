# Eager's `kron` refuses a transposed second operand.
import torch

def fn(a, b):
    return torch.kron(a, b)

a = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
b = torch.tensor([11.0, 12.0, 13.0, 14.0]).view(2, 2).t()
fn(torch.clone(a, memory_format=torch.contiguous_format), torch.clone(b, memory_format=torch.contiguous_format))  # works
fn(a, b)  # fails
