# `unsqueeze_` or `resize_` on an input ends in an `IndexError`.
import torch
import io
from torch.utils._pytree import tree_leaves

def fn(a):
    a.unsqueeze_(1)

def make_inputs():
    a = torch.arange(1.0, 3)
    return (a,)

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

fn(*make_inputs())  # works
exported(fn)(*make_inputs())  # fails
