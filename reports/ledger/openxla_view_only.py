# A graph that only takes a view, such as `detach`, looks for a computation that was never compiled.
import torch
import torch_xla
import torch.utils._pytree

def fn(a):
    return a.detach()

def run(f, device):
    s0 = torch.tensor([1.0, 2.0]).to(device)
    args = (s0[:],)
    result = f(*args)
    torch_xla.sync(wait=True)
    [x.cpu() for x in torch.utils._pytree.tree_leaves([result, args, s0]) if torch.is_tensor(x)]
    return result

run(fn, "cpu")  # works
run(torch.compile(fn, backend='openxla'), "xla")  # fails
