# `native_batch_norm` of a permuted matrix is traced as permuted, and returns a contiguous one.
import torch
from torch import Tensor
from torch._subclasses import fake_tensor
from torch.utils import _pytree as pytree
from torch._dispatch.python import enable_python_dispatcher

def fn(a, b, c, d, e):
    v0, v1, v2 = torch.native_batch_norm(a, b, c, d, e, False, -1.0, 0.5)
    return v0

class OnFakes:
    def __init__(self, fn):
        self.fn = fn
    def __call__(self, *args):
        self.mode = fake_tensor.FakeTensorMode(allow_non_fake_inputs=True)
        self.mode.cache_enabled = False
        self.args = pytree.tree_map_only(Tensor, self.mode.from_tensor, args)
        with enable_python_dispatcher(), self.mode:
            return self.fn(*self.args)

def run(f):
    a = torch.tensor([3.1285, 5.1067, -3.0337, 1.1351]).view(2, 2).t()
    b = torch.tensor([-8.4784, -1.7658])
    c = torch.tensor([-4.3228, -2.4005])
    d = torch.tensor([0.52471, 6.3058])
    e = torch.tensor([0.46618, 4.2133])
    result = f(a, b, c, d, e)
    return result.squeeze().stride()

expected, actual = run(fn), run(OnFakes(fn))
assert actual == expected, f"{actual=}\n{expected=}"
