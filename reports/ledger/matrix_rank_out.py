# `linalg.matrix_rank` never writes to its `out=` tensor.
import torch

def fn(a, b, c, d):
    torch.linalg.matrix_rank(a, atol=b, rtol=c, out=d)

def make_inputs():
    a = torch.tensor([-1.115, -0.3856, -0.1023, -0.0059101, -0.71379, 0.55517, -0.88523, -0.44786]).view((2, 2, 2)).to(torch.float32)
    b = torch.tensor([1, 1]).to(torch.float32)
    c = torch.tensor([1, 1]).to(torch.float32)
    d = torch.arange(31.0, 33)
    return (a, b, c, d)

def run(f):
    args = make_inputs()
    result = f(*args)
    return args[3]

expected = run(fn)
actual = run(torch.compile(fn, backend="aot_eager"))
torch.testing.assert_close(actual[1], expected[1], rtol=0, atol=0, equal_nan=True)
