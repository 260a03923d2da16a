# Under `inference_mode`, a view of an ordinary tensor raises, and so does `nn.Linear`.
import torch
import torch_xla
import torch.utils._pytree

def fn(a):
    return a.view_as(a)

def run(f, device):
    s0 = torch.tensor([1.0, 2.0]).to(device)
    args = (s0[:],)
    with torch.inference_mode():
        result = f(*args)
    torch_xla.sync(wait=True)
    [x.cpu() for x in torch.utils._pytree.tree_leaves([result, args, s0]) if torch.is_tensor(x)]
    return result

run(fn, "cpu")  # works
run(fn, "xla")  # fails
