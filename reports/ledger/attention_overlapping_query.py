# The fused attention kernel, which tracing picks where eager does not, returns uninitialised memory for a query that overlaps itself.
import torch

def fn(a, b, c, d):
    b.index_copy_(2, torch.tensor([0, 1, 2, 3, 1]), c)
    v0 = b[:, :, :5]
    return torch.nn.functional.scaled_dot_product_attention(a, d, v0)

def run(f):
    a = torch.arange(1.0, 27).as_strided((3, 1, 5, 8), (9, 1, 0, 1))
    b = torch.arange(11.0, 155).view(1, 3, 8, 6).permute(1, 0, 3, 2)
    c = torch.arange(21.0, 141).view(3, 1, 5, 8)
    d = torch.arange(31.0, 151).view(3, 1, 5, 8)
    return f(a, b, c, d)

expected, actual = run(fn), run(torch.compile(fn, backend='aot_eager'))
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
