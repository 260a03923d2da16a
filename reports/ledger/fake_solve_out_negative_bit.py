# `linalg.solve_ex` with `out=` and the negative bit fails an internal assertion.
import torch
from torch import Tensor
from torch._subclasses import fake_tensor
from torch.utils import _pytree as pytree
from torch._dispatch.python import enable_python_dispatcher

def fn(a, b, c, d):
    torch.linalg.solve_ex(a, b, out=(c, d))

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
    a = torch.tensor([[-1.115, -0.3856], [-0.1023, -0.0059101]])
    b = torch.tensor([[4.3191], [-0.86908]])
    c = torch.tensor([[21.0], [22.0]])
    d = torch.tensor([31], dtype=torch.int32)
    c = (c * 1j).conj().imag
    return f(a, b, c, d)

run(fn)  # works
run(OnFakes(fn))  # fails
