# `scan` fails an assertion in the bridge from dynamo.
import torch
import torch_xla
import torch.utils._pytree

def fn(a, b):
    def _scan0(_carry, _row):
        a = _carry + _row
        v0 = a + 5
        return v0.clone(memory_format=torch.contiguous_format), v0.clone()
    v0 = torch._higher_order_ops.scan(_scan0, a.clone(memory_format=torch.contiguous_format), b)[1][-1]
    return v0

def run(f, device):
    s0 = torch.tensor([1.0, 2.0]).to(device)
    s1 = torch.tensor([11.0, 12.0]).to(device)
    args = (s0[:], s1[:])
    result = f(*args)
    torch_xla.sync(wait=True)
    [x.cpu() for x in torch.utils._pytree.tree_leaves([result, args, s0, s1]) if torch.is_tensor(x)]
    return result

run(fn, "cpu")  # works
run(torch.compile(fn, backend='openxla'), "xla")  # fails
