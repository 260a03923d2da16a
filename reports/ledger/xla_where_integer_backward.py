# `where` of integers and floats that need a gradient raises.
import torch
import torch_xla
import torch.utils._pytree

def fn(a, b, c):
    return torch.where(b, a, c)

def run(f, device):
    s0 = torch.tensor([1], dtype=torch.int32).to(device)
    s1 = torch.tensor([True, True]).to(device)
    s2 = torch.tensor([21.0]).to(device)
    args = (s0[:], s1[:], s2[:].requires_grad_())
    result = f(*args)
    incoming = torch.linspace(1, 2, result.numel()).view(result.shape).to(result)
    torch.autograd.backward(result, incoming)
    torch_xla.sync(wait=True)
    for x in filter(torch.is_tensor, torch.utils._pytree.tree_leaves([result, args, s0, s1, s2])):
        torch.empty(x.shape, dtype=x.dtype).copy_(x.cpu())
    return result

torch.zeros(1).to("xla")
run(fn, "cpu")  # works
run(fn, "xla")  # fails
