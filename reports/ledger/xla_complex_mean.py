# `mean` raises for a complex tensor.
import torch
import torch_xla
import torch.utils._pytree

def fn(a):
    return a.mean(0)

def run(f, device):
    s0 = torch.tensor([complex(1.0, 0.0), complex(2.0, 0.0)]).to(device)
    args = (s0[:],)
    result = f(*args)
    torch_xla.sync(wait=True)
    [x.cpu() for x in torch.utils._pytree.tree_leaves([result, args, s0]) if torch.is_tensor(x)]
    return result

run(fn, "cpu")  # works
run(fn, "xla")  # fails
