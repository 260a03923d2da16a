# Eager's `avg_pool3d` ignores the strides of its `out=` tensor.
import torch

def fn(a, b):
    torch.nn.functional.avg_pool3d(a, (6, 3, 4), stride=(2, 3, 2), padding=(3, 1, 0), out=b)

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
    a = torch.arange(1.0, 197).view(1, 7, 4, 7)
    b = torch.arange(11.0, 27).view(1, 2, 4, 2).permute(0, 2, 3, 1)
    f(a, b)
    return b

expected, actual = run(on_copies(fn)), run(fn)
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
