# `linalg.pinv` with `hermitian=True` raises for an empty batch.
import torch
import torch_xla
import torch.utils._pytree

def fn(a):
    return torch.linalg.pinv(a, hermitian=True)

def run(f, device):
    s0 = torch.empty((0,)).to(device)
    args = (s0.view(0, 2, 2),)
    result = f(*args)
    torch_xla.sync(wait=True)
    [x.cpu() for x in torch.utils._pytree.tree_leaves([result, args, s0]) if torch.is_tensor(x)]
    return result

run(fn, "cpu")  # works
run(fn, "xla")  # fails
