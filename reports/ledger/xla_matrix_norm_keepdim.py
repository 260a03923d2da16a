# `linalg.matrix_norm` of order -2 raises with `keepdim`.
import torch
import torch_xla
import torch.utils._pytree

def fn(a):
    return torch.linalg.matrix_norm(a, -2, (-2, -1), True)

def run(f, device):
    s0 = torch.arange(1.0, 9).to(device)
    args = (s0.view(2, 2, 2),)
    result = f(*args)
    torch_xla.sync(wait=True)
    [x.cpu() for x in torch.utils._pytree.tree_leaves([result, args, s0]) if torch.is_tensor(x)]
    return result

run(fn, "cpu")  # works
run(fn, "xla")  # fails
