# `clamp_min` of integers raises for a bound that is a float tensor.
import torch
import torch_xla
import torch.utils._pytree

def fn(a, b):
    return torch.clamp_min(a, b)

def run(f, device):
    s0 = torch.tensor([1], dtype=torch.int32).to(device)
    s1 = torch.tensor([11.0, 12.0]).to(device)
    args = (s0[:], s1[:])
    result = f(*args)
    torch_xla.sync(wait=True)
    [x.cpu() for x in torch.utils._pytree.tree_leaves([result, args, s0, s1]) if torch.is_tensor(x)]
    return result

run(fn, "cpu")  # works
run(fn, "xla")  # fails
