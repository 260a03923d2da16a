# The backward pass of `batch_norm` raises unless it is in training mode.
import torch
import torch_xla
import torch.utils._pytree

def fn(a, b, c, d, e):
    v0 = torch.nn.functional.batch_norm(e, a, b, c, d)
    return v0

def run(f, device):
    s0 = torch.tensor([1.0, 2.0]).to(device)
    s1 = torch.tensor([11.0, 12.0]).to(device)
    s2 = torch.tensor([21.0, 22.0]).to(device)
    s3 = torch.tensor([31.0, 32.0]).to(device)
    s4 = torch.tensor([41.0, 42.0, 43.0, 44.0]).to(device)
    args = (s0[:], s1[:], s2[:].requires_grad_(), s3[:].requires_grad_(), s4.view(2, 2))
    result = f(*args)
    incoming = torch.linspace(1, 2, result.numel()).view(result.shape).to(result)
    torch.autograd.backward(result, incoming)
    torch_xla.sync(wait=True)
    [x.cpu() for x in torch.utils._pytree.tree_leaves([result, args, s0, s1, s2, s3, s4]) if torch.is_tensor(x)]
    return result

torch.zeros(1).to("xla")
run(fn, "cpu")  # works
run(fn, "xla")  # fails
