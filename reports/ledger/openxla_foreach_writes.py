# Two `_foreach` writes and a returned view end in a mismatch of sizes.
import torch
import torch_xla
import torch.utils._pytree

def fn(a, b, c, d, e, f):
    torch._foreach_add_([e, f], [c, d])
    torch._foreach_sub_([a, b], [e, f])
    return f[:, :]

def run(f, device):
    s0 = torch.tensor([1.0, 2.0, 3.0, 4.0]).to(device)
    s1 = torch.arange(11.0, 17).to(device)
    s2 = torch.tensor([21.0, 22.0, 23.0, 24.0]).to(device)
    s3 = torch.arange(31.0, 37).to(device)
    s4 = torch.tensor([41.0, 42.0, 43.0, 44.0]).to(device)
    s5 = torch.arange(51.0, 57).to(device)
    args = (s0.view(2, 2), s1.view(3, 2), s2.view(2, 2), s3.view(3, 2), s4.view(2, 2), s5.view(3, 2))
    result = f(*args)
    torch_xla.sync(wait=True)
    for x in filter(torch.is_tensor, torch.utils._pytree.tree_leaves([result, args, s0, s1, s2, s3, s4, s5])):
        torch.empty(x.shape, dtype=x.dtype).copy_(x.cpu())
    return result

run(fn, "cpu")  # works
run(torch.compile(fn, backend='openxla'), "xla")  # fails
