# `torch.utils.checkpoint` looks for a module `torch.xla`, which does not exist.
import torch
import torch_xla
import torch.utils._pytree
import torch.utils.checkpoint

def fn(a):
    def _checkpoint0(a):
        v0 = a + 5
        return v0
    v0 = torch.utils.checkpoint.checkpoint(_checkpoint0, a, use_reentrant=False)
    return v0

def run(f, device):
    s0 = torch.tensor([1.0, 2.0]).to(device)
    args = (s0[:],)
    result = f(*args)
    torch_xla.sync(wait=True)
    [x.cpu() for x in torch.utils._pytree.tree_leaves([result, args, s0]) if torch.is_tensor(x)]
    return result

run(fn, "cpu")  # works
run(fn, "xla")  # fails
