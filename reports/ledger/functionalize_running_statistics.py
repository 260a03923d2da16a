# Functionalization loses `instance_norm`'s update of its running statistics.
import torch
from torch.utils._pytree import tree_leaves

def fn(a, b, c, d, e):
    v0 = torch.nn.functional.instance_norm(a, running_mean=b, running_var=c, weight=d, bias=e, momentum=-1.0, eps=0.5)
    return v0

def make_inputs():
    a = torch.tensor([3.1285, -3.0337, 5.1067, 1.1351, 4.9473, 5.7744, -3.973, 3.2708]).view((2, 2, 2)).to(torch.float32)
    b = torch.tensor([0.52471, 6.3058]).to(torch.float32)
    c = torch.tensor([0.46618, 4.2133]).to(torch.float32)
    d = torch.tensor([-8.4784, -1.7658]).to(torch.float32)
    e = torch.tensor([-4.3228, -2.4005]).to(torch.float32)
    return (a, b, c, d, e)

def whole_storage(x):
    return x.new_empty(0).set_(x.untyped_storage())

def tensors(x):
    return [leaf for leaf in tree_leaves(x) if torch.is_tensor(leaf)]

def run(wrap):
    given = make_inputs()
    s0 = whole_storage(tensors(given)[0].detach())
    s1 = whole_storage(tensors(given)[1].detach())
    s2 = whole_storage(tensors(given)[2].detach())
    s3 = whole_storage(tensors(given)[3].detach())
    s4 = whole_storage(tensors(given)[4].detach())
    views = lambda s0, s1, s2, s3, s4: (s0.view(2, 2, 2), s1[:], s2[:], s3[:], s4[:])
    result = wrap(lambda *s: fn(*views(*s)))(s0, s1, s2, s3, s4)
    args = views(s0, s1, s2, s3, s4)
    return args[1]

expected = run(lambda f: f)
actual = run(lambda f: torch.func.functionalize(f, remove="mutations_and_views"))
torch.testing.assert_close(actual, expected, equal_nan=True)
