# With `is_causal=True` and a scale of 0 or less, eager's fused attention gives NaN, and its fallback for other layouts does not.
import torch

def fn(a, b, c):
    return torch.nn.functional.scaled_dot_product_attention(a, b, c, is_causal=True, scale=0)

a = torch.arange(1.0, 9).view(2, 2, 2)
c = torch.arange(21.0, 29).view(2, 2, 2).permute(0, 2, 1)
expected, actual = fn(a, a, c), fn(a, a, c.contiguous())
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
