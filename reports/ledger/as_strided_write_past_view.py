# A write through an `as_strided` that reaches past its input is lost.
import torch

def fn(a):
    v0 = a.as_strided((3, 1), (1, 1), 2)
    v0.add_(1)

def run(f):
    a = torch.arange(1.0, 13)[:2]
    f(a)
    return a.new_empty(0).set_(a.untyped_storage())

expected, actual = run(fn), run(torch.compile(fn, backend='aot_eager'))
torch.testing.assert_close(actual[2], expected[2], rtol=0, atol=1.52e-05, equal_nan=True, msg=f"{actual=}\n{expected=}")
