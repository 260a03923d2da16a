# Export drops an assignment to `.data` without a word.
import torch
import io
from torch.utils._pytree import tree_leaves

def fn(a, b):
    b.data = a
    return b

def make_inputs():
    a = torch.arange(1.0, 3)
    b = torch.arange(11.0, 13)
    return (a, b)

def built(module, args):
    file = io.BytesIO()
    torch.export.save(torch.export.export(module, args, strict=False), file)
    return torch.export.load(io.BytesIO(file.getvalue())).module()

def exported(f):
    class Function(torch.nn.Module):
        def forward(self, *args):
            return f(*args)
    module, programs = f if isinstance(f, torch.nn.Module) else Function(), {}
    def call(*args):
        strides = tuple(x.stride() for x in tree_leaves(args) if torch.is_tensor(x))
        if strides not in programs:
            programs[strides] = built(module, args)
        return programs[strides](*args)
    return call

expected = fn(*make_inputs())
actual = exported(fn)(*make_inputs())
torch.testing.assert_close(actual, expected, equal_nan=True)
