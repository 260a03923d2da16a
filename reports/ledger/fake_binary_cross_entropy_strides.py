# `binary_cross_entropy` of a permuted tensor is traced as contiguous, and returns a permuted one.
import torch
import torch._subclasses
import torch._dispatch.python

def fn(a, b):
    return torch.nn.functional.binary_cross_entropy(a, b, reduction="none")

a = torch.tensor([0.02898, 0.25984, 0.4019, 0.36664]).view(2, 2).t()
b = torch.tensor([[0.73995, 0.45172], [0.47573, 0.78419]])
expected = fn(a, b).squeeze().stride()
with torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True), torch._dispatch.python.enable_python_dispatcher():
    actual = fn(a, b).squeeze().stride()
assert actual == expected, f"{actual=}\n{expected=}"
