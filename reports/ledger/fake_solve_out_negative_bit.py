# `linalg.solve_ex` with `out=` and the negative bit fails an internal assertion.
import torch
import torch._dispatch.python
from torch.utils._pytree import tree_map_only

def fn(a, b, c, d):
    torch.linalg.solve_ex(a, b, out=(c, d))

def make_inputs():
    a = torch.tensor([-1.115, -0.3856, -0.1023, -0.0059101]).view((2, 2)).to(torch.float32)
    b = torch.tensor([4.3191, -0.86908]).view((2, 1)).to(torch.float32)
    c = torch.arange(21.0, 23).view(2, 1)
    d = torch.arange(31, 32).to(torch.int32)
    c = c._neg_view()
    return (a, b, c, d)

def on_fakes(x):
    def call(*args):
        mode = torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True)
        call.args = tree_map_only(torch.Tensor, mode.from_tensor, args)
        with torch._dispatch.python.enable_python_dispatcher(), mode:
            return x(*call.args)
    return call

fn(*make_inputs())  # works
on_fakes(fn)(*make_inputs())  # fails
