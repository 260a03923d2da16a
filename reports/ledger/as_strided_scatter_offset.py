# `as_strided_scatter` counts its offset from the start of the input, where eager counts from that of the storage.
import torch

def fn(a, b):
    return torch.as_strided_scatter(a, b, (2, 1, 1, 2), (1, 2, 4, 8), storage_offset=0)

a = torch.arange(1.0, 18)[1:]
b = torch.tensor([[[[11.0, 12.0]]], [[[13.0, 14.0]]]])
expected, actual = fn(a, b), torch.compile(fn)(a, b)
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
