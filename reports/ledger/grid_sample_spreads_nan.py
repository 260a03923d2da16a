# `grid_sample` spreads a NaN in the first pixel to samples whose neighbours lie outside the image.
import torch

def fn(a, b):
    return torch.nn.functional.grid_sample(a, b, mode="bicubic", align_corners=False)

a = torch.tensor([[[[torch.nan, 2.0], [3.0, 4.0]]]])
b = torch.tensor([[[[1.75, 1.75]]]])
expected, actual = fn(a, b), torch.compile(fn)(a, b)
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
