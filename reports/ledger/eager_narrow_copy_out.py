# Eager's `narrow_copy` ignores the strides of its `out=` tensor.
import torch

def fn(a, b):
    torch.narrow_copy(a, 1, 1, 2, out=b)

def on_copies(fn):
    def call(*args):
        copies = [x.clone(memory_format=torch.contiguous_format) for x in args]
        result = fn(*copies)
        for x, copy in zip(args, copies, strict=True):
            if x.shape == copy.shape and (not x.allclose(copy, 0, 0, equal_nan=True)):
                x.copy_(copy)
        return result
    return call

def run(f):
    a = torch.arange(1.0, 10).view(3, 3)
    b = torch.arange(11.0, 19).as_strided((3, 2), (3, 1))
    f(a, b)
    return b

expected, actual = run(on_copies(fn)), run(fn)
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
