# `set_` from a conjugated tensor gives other values than in eager.
import torch

def fn(a):
    v0 = a.conj()
    v1 = v0 + 5
    v1.set_(v0)
    return v1

def run(f):
    a = torch.tensor([2.25+0.75j, -0.75-1.75j])
    return f(a)

expected, actual = run(fn), run(torch.compile(fn, backend='aot_eager'))
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
