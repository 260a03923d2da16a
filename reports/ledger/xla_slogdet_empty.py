# `slogdet` and `logdet` raise for an empty matrix.
import torch
import torch_xla
import torch.utils._pytree

def fn(a):
    v0, v1 = torch.linalg.slogdet(a)
    return v0

def run(f, device):
    s0 = torch.empty((0,)).to(device)
    args = (s0.view(0, 0),)
    result = f(*args)
    torch_xla.sync(wait=True)
    [x.cpu() for x in torch.utils._pytree.tree_leaves([result, args, s0]) if torch.is_tensor(x)]
    return result

run(fn, "cpu")  # works
run(fn, "xla")  # fails
