# The backward pass of `amin()` with no dim raises.
import torch
import torch_xla
import torch.utils._pytree

def fn(a):
    return a.amin()

def run(f, device):
    s0 = torch.tensor([1.0, 2.0]).to(device)
    args = (s0[:].requires_grad_(),)
    result = f(*args)
    incoming = torch.linspace(1, 2, result.numel()).view(result.shape).to(result)
    torch.autograd.backward(result, incoming)
    torch_xla.sync(wait=True)
    [x.cpu() for x in torch.utils._pytree.tree_leaves([result, args, s0]) if torch.is_tensor(x)]
    return result

torch.zeros(1).to("xla")
run(fn, "cpu")  # works
run(torch.compile(fn, backend='openxla'), "xla")  # fails
