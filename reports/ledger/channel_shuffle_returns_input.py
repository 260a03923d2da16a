# `channel_shuffle` with one group returns a view of its input.
import torch

def fn(a):
    return torch.nn.functional.channel_shuffle(a, 1)

a = torch.arange(1.0, 9).view(2, 2, 2)
expected, actual = (torch._C._is_alias_of(f(a), a) for f in (fn, torch.compile(fn)))
assert actual == expected, f"{actual=}\n{expected=}"
