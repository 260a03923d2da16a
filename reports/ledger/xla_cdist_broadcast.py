# `cdist` raises for a batch against one matrix.
import torch
import torch_xla
import torch.utils._pytree

def fn(a, b):
    return torch.cdist(a, b)

def run(f, device):
    s0 = torch.arange(1.0, 9).to(device)
    s1 = torch.tensor([11.0, 12.0, 13.0, 14.0]).to(device)
    args = (s0.view(2, 2, 2), s1.view(2, 2))
    result = f(*args)
    torch_xla.sync(wait=True)
    for x in filter(torch.is_tensor, torch.utils._pytree.tree_leaves([result, args, s0, s1])):
        torch.empty(x.shape, dtype=x.dtype).copy_(x.cpu())
    return result

run(fn, "cpu")  # works
run(fn, "xla")  # fails
