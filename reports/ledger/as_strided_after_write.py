# After a write, `as_strided` reads a compacted copy and not the storage.
import torch

def fn(a):
    a.fill_(3)
    v0 = a.as_strided((2, 2), (2, 2), 1)
    return v0 + 1

def run(f):
    a = torch.arange(1.0, 16).as_strided((2, 2, 2), (8, 4, 2))
    return f(a)

expected, actual = run(fn), run(torch.compile(fn, backend='aot_eager'))
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
