# `adaptive_max_pool2d` gives the index of another element when a NaN wins its window.
import torch

def fn(a):
    v0, v1 = torch.nn.functional.adaptive_max_pool2d(a, 3, return_indices=True)
    return v1

def make_inputs():
    a = torch.where(torch.arange(9, 17) % 3 == 0, torch.tensor([torch.nan, 0.0, torch.inf, -0.0, -torch.inf], dtype=torch.float32)[torch.arange(9, 17) % 5], ((torch.arange(1, 9) * 9 % 11 - 5.5) / 2)).view(2, 2, 2)
    return (a,)

expected = fn(*make_inputs())
actual = torch.compile(fn)(*make_inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
