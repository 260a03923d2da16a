# With `dynamic=True`, `interpolate` of a tensor that needs a gradient fails an assertion.
import torch
import torch_xla
import torch.utils._pytree

def fn(a):
    return torch.nn.functional.interpolate(a, scale_factor=(1.5, 3.0))

def run(f, device):
    s0 = torch.arange(1.0, 9).to(device)
    args = (s0.view(2, 1, 2, 2).requires_grad_(),)
    result = f(*args)
    incoming = torch.linspace(1, 2, result.numel()).view(result.shape).to(result)
    torch.autograd.backward(result, incoming)
    torch_xla.sync(wait=True)
    for x in filter(torch.is_tensor, torch.utils._pytree.tree_leaves([result, args, s0])):
        torch.empty(x.shape, dtype=x.dtype).copy_(x.cpu())
    return result

torch.zeros(1).to("xla")
run(fn, "cpu")  # works
run(torch.compile(fn, dynamic=True, backend='openxla'), "xla")  # fails
