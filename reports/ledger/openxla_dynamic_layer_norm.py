# With `dynamic=True`, `layer_norm` cannot be traced.
import torch
import torch_xla
import torch.utils._pytree

def fn(a, b, c):
    return torch.nn.functional.layer_norm(a, (2,), b, c)

def run(f, device):
    s0 = torch.tensor([1.0, 2.0]).to(device)
    s1 = torch.tensor([11.0, 12.0]).to(device)
    s2 = torch.tensor([21.0, 22.0]).to(device)
    args = (s0[:], s1[:], s2[:])
    result = f(*args)
    torch_xla.sync(wait=True)
    for x in filter(torch.is_tensor, torch.utils._pytree.tree_leaves([result, args, s0, s1, s2])):
        torch.empty(x.shape, dtype=x.dtype).copy_(x.cpu())
    return result

run(fn, "cpu")  # works
run(torch.compile(fn, dynamic=True, backend='openxla'), "xla")  # fails
