# Indexing a channels-last tensor is traced with other strides than it returns.
import torch
import torch._subclasses
import torch._dispatch.python

def fn(a, b):
    return b[:, :, a]

a = torch.tensor([1, 0, 2])
b = torch.arange(1.0, 7).view(1, 3, 2, 1).permute(3, 2, 1, 0)
expected = fn(a, b).squeeze().stride()
with torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True), torch._dispatch.python.enable_python_dispatcher():
    actual = fn(a, b).squeeze().stride()
assert actual == expected, f"{actual=}\n{expected=}"
