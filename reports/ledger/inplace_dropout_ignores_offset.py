# In-place `dropout3d` of an unbatched input at a storage offset writes to the start of the storage.
import torch

def fn(a):
    torch.nn.functional.dropout3d(a, inplace=True)

def run(f):
    torch.manual_seed(1)
    a = torch.tensor([1.0, 2.0, 3.0])[1:]
    f(a)
    return a.new_empty(0).set_(a.untyped_storage())

expected, actual = run(fn), run(torch.compile(fn, backend='aot_eager'))
torch.testing.assert_close(actual[0], expected[0], rtol=0, atol=0, equal_nan=True, msg=f"{actual=}\n{expected=}")
