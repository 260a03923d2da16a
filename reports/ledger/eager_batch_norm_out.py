# Eager's `_native_batch_norm_legit` with `out=` computes wrong statistics for a stepped input.
import torch

def fn(a, b, c, d, e, f, g, h):
    torch._native_batch_norm_legit(a, b, c, d, e, True, 0.5, 1e-05, out=(f, g, h))

def make_inputs():
    a = torch.tensor([-7.9506, 2.0, 3.6116]).as_strided((2, 1), (2, 1))
    b = torch.tensor([-8.4784])
    c = torch.tensor([-1.7658])
    d = torch.tensor([2.3386])
    e = torch.tensor([3.2998])
    f = torch.tensor([[51.0], [52.0]])
    g = torch.tensor([61.0])
    h = torch.tensor([71.0])
    return (a, b, c, d, e, f, g, h)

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
    args = make_inputs()
    f(*args)
    return args[3]

expected, actual = run(on_copies(fn)), run(fn)
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
