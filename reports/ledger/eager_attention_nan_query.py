# For a query with a NaN, eager's `scaled_dot_product_attention` gives zeros in one layout and NaN in another.
import torch

def fn(a, b, c):
    return torch.nn.functional.scaled_dot_product_attention(a, c, b)

a = torch.tensor([[[torch.nan, 2.25], [-0.75, -0.0]], [[-1.25, 1.25], [0.0, 0.75]]])
b = torch.tensor([torch.nan, 2.25, -0.75, -0.0, -1.25, 1.25, 0.0, 0.75]).view(2, 2, 2).permute(0, 2, 1)
c = torch.arange(1.0, 9).view(2, 2, 2)
expected = fn(torch.clone(a, memory_format=torch.contiguous_format), torch.clone(b, memory_format=torch.contiguous_format), torch.clone(c, memory_format=torch.contiguous_format))
actual = fn(a, b, c)
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
