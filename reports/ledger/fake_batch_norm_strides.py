# `native_batch_norm` of a permuted matrix is traced as permuted, and returns a contiguous one.
import torch
import torch._dispatch.python
from torch.utils._pytree import tree_map_only

def fn(a, b, c, d, e):
    v0, v1, v2 = torch.native_batch_norm(a, b, c, d, e, False, -1.0, 0.5)
    return v0

def make_inputs():
    a = torch.arange(1.0, 5).view(2, 2).t().copy_(torch.tensor([3.1285, -3.0337, 5.1067, 1.1351]).view((2, 2)))
    b = torch.tensor([-8.4784, -1.7658]).to(torch.float32)
    c = torch.tensor([-4.3228, -2.4005]).to(torch.float32)
    d = torch.tensor([0.52471, 6.3058]).to(torch.float32)
    e = torch.tensor([0.46618, 4.2133]).to(torch.float32)
    return (a, b, c, d, e)

def on_fakes(x):
    def call(*args):
        mode = torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True)
        call.args = tree_map_only(torch.Tensor, mode.from_tensor, args)
        with torch._dispatch.python.enable_python_dispatcher(), mode:
            return x(*call.args)
    return call

def run(f):
    args = make_inputs()
    result = f(*args)
    return [s for n, s in zip(result.shape, result.stride()) if n > 1]

expected = run(fn)
actual = run(on_fakes(fn))
assert actual == expected, (actual, expected)
