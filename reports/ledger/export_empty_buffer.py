# A program whose buffer is an empty slice of a longer tensor cannot be saved and loaded.
import copy
import torch
import io
from torch.utils._pytree import tree_leaves

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        b = torch.arange(11.0, 12)[:0]
        self.register_buffer("b", b)

    def forward(self, a):
        b = self.b
        a.add_(b)

fn = Model()

def make_inputs():
    a = torch.arange(1.0, 2)[:0]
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

twin = copy.deepcopy(fn)
fn(*make_inputs())  # works
exported(twin)(*make_inputs())  # fails
