# `instance_norm` leaves another running variance.
import torch
import torch_xla
from torch.utils._pytree import tree_leaves

def fn(a, b, c):
    v0 = torch.nn.functional.instance_norm(a, running_mean=b, running_var=c, weight=None, bias=None)
    return v0

def make_inputs():
    a = torch.tensor([-7.9506, 3.6116, -8.0676, -0.57349, 3.1285, -3.0337, 5.1067, 1.1351]).view((2, 2, 2)).to(torch.float32)
    b = torch.tensor([0.26081, 3.6171]).to(torch.float32)
    c = torch.tensor([2.3386, 3.2998]).to(torch.float32)
    return (a, b, c)

def whole_storage(x):
    return x.new_empty(0).set_(x.untyped_storage())

def tensors(x):
    return [leaf for leaf in tree_leaves(x) if torch.is_tensor(leaf)]

def run(f, device):
    given = make_inputs()
    s0 = whole_storage(tensors(given)[0].detach()).to(device)
    s1 = whole_storage(tensors(given)[1].detach()).to(device)
    s2 = whole_storage(tensors(given)[2].detach()).to(device)
    args = (s0.view(2, 2, 2), s1[:], s2[:])
    result = f(*args)
    return args[2]

expected = run(fn, "cpu")
actual = run(fn, "xla")
torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False)
