# `linalg.matrix_rank` never writes to its `out=` tensor.
import torch

def fn(a, b):
    torch.linalg.matrix_rank(a, out=b)

def run(f):
    a = torch.tensor([[[-1.115, -0.3856], [-0.1023, -0.0059101]], [[-0.71379, 0.55517], [-0.88523, -0.44786]]])
    b = torch.tensor([31.0, 32.0])
    f(a, b)
    return b

expected, actual = run(fn), run(torch.compile(fn, backend='aot_eager'))
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
