# `logsigmoid` of a permuted tensor is traced as permuted, and returns a contiguous one.
import torch
import torch._subclasses
import torch._dispatch.python

def fn(a):
    return torch.nn.functional.logsigmoid(a)

a = torch.tensor([1.0, 2.0, 3.0, 4.0]).view(2, 2).t()
expected = fn(a).squeeze().stride()
with torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True), torch._dispatch.python.enable_python_dispatcher():
    actual = fn(a).squeeze().stride()
assert actual == expected, f"{actual=}\n{expected=}"
