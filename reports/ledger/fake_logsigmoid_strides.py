# `logsigmoid` of a permuted tensor is traced as permuted, and returns a contiguous one.
import torch
import torch._dispatch.python
from torch.utils._pytree import tree_map_only

def fn(a):
    v0 = torch.nn.functional.logsigmoid(a)
    return v0

def make_inputs():
    a = torch.arange(1.0, 5).view(2, 2).t()
    return (a,)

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
