# Indexing a channels-last tensor is traced with other strides than it returns.
import torch
import torch._dispatch.python
from torch.utils._pytree import tree_map_only

def fn(a, b):
    v0 = b[:, :, a]
    return v0

def make_inputs():
    a = (torch.arange(296, 299) * 7919 % 3)
    b = torch.arange(1.0, 7).view(1, 3, 2, 1).permute(3, 2, 1, 0)
    return (a, b)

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
