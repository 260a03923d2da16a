# Assigning to all of an input that is a view kills the process.
import torch
import torch_xla
import torch.utils._pytree

def fn(a):
    v0 = a + 5
    a[0:] = v0

def run(f, device):
    s0 = torch.tensor([1.0, 2.0]).to(device)
    args = (s0[:],)
    result = f(*args)
    torch_xla.sync(wait=True)
    [x.cpu() for x in torch.utils._pytree.tree_leaves([result, args, s0]) if torch.is_tensor(x)]
    return result

run(fn, "cpu")  # works
run(torch.compile(fn, backend='openxla'), "xla")  # fails
