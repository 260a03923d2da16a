# `pad` of a channels-last tensor with a last dim of size 1 is traced with other strides than it returns.
import torch
import torch._subclasses
import torch._dispatch.python

def fn(a):
    v0 = a + 5
    return torch.nn.functional.pad(v0, (0, 1))

a = torch.arange(1.0, 9).view(2, 2, 2, 1).permute(0, 2, 1, 3)
expected = fn(a).squeeze().stride()
with torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True), torch._dispatch.python.enable_python_dispatcher():
    actual = fn(a).squeeze().stride()
assert actual == expected, f"{actual=}\n{expected=}"
