# A write through an `as_strided` that reaches past its input is lost.
import torch

def fn(a):
    v0 = a.as_strided((3, 1), (4, 5), 2)
    v0.add_(1)

def make_inputs():
    a = torch.arange(1.0, 84)[:2]
    return (a,)

def whole_storage(x):
    return x.new_empty(0).set_(x.untyped_storage())

def run(f):
    args = make_inputs()
    result = f(*args)
    return whole_storage(args[0])

expected = run(fn)
actual = run(torch.compile(fn, backend="aot_eager"))
torch.testing.assert_close(actual[2], expected[2], rtol=0, atol=1.52e-05, equal_nan=True)
