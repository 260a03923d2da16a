# `adaptive_max_pool2d` gives the index of another element when a NaN wins its window.
import torch

def fn(a):
    v0, v1 = torch.nn.functional.adaptive_max_pool2d(a, 3, return_indices=True)
    return v1

a = torch.tensor([[[-torch.inf, 0.75], [-0.25, torch.inf]], [[-2.25, 2.25], [torch.nan, 0.25]]])
expected, actual = fn(a), torch.compile(fn)(a)
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
