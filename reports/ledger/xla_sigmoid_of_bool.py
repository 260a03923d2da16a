# `sigmoid` raises for a `bool` tensor.
import torch
import torch_xla
import torch.utils._pytree

def fn(a):
    return torch.sigmoid(a)

def run(f, device):
    s0 = torch.tensor([False]).to(device)
    args = (s0[:],)
    result = f(*args)
    torch_xla.sync(wait=True)
    for x in filter(torch.is_tensor, torch.utils._pytree.tree_leaves([result, args, s0])):
        torch.empty(x.shape, dtype=x.dtype).copy_(x.cpu())
    return result

run(fn, "cpu")  # works
run(fn, "xla")  # fails
