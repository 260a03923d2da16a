# Eager's `max_pool3d` refuses an unbatched input whose strides happen to be channels-last.
import torch

def fn(a):
    return torch.nn.functional.max_pool3d(a, kernel_size=2)

a = torch.arange(1.0, 17).view(2, 2, 2, 2).permute(0, 3, 1, 2)
fn(torch.clone(a, memory_format=torch.contiguous_format))  # works
fn(a)  # fails
