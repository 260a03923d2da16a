# `gather` raises for an empty tensor.
import torch
import torch_xla
import torch.utils._pytree

def fn(a, b):
    return a.gather(0, b)

def run(f, device):
    s0 = torch.empty((0,)).to(device)
    s1 = torch.empty((0,), dtype=torch.int64).to(device)
    args = (s0.view(2, 0), s1.view(2, 0))
    result = f(*args)
    torch_xla.sync(wait=True)
    [x.cpu() for x in torch.utils._pytree.tree_leaves([result, args, s0, s1]) if torch.is_tensor(x)]
    return result

run(fn, "cpu")  # works
run(fn, "xla")  # fails
