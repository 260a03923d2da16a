# Eager's `batch_norm` does not update running statistics that have the negative bit.
import torch

def fn(a, b, c, d, e):
    v0 = torch.nn.functional.batch_norm(e, a, b, c, d, training=True)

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
    a = torch.tensor([1.0, 2.0])
    b = torch.tensor([11.0, 12.0])
    c = torch.tensor([21.0, 22.0])
    d = torch.tensor([31.0, 32.0])
    e = torch.tensor([[41.0, 42.0], [43.0, 44.0]])
    a = (a * 1j).conj().imag
    c = (c * 1j).conj().imag
    f(a, b, c, d, e)
    return a

expected, actual = run(on_copies(fn)), run(fn)
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
