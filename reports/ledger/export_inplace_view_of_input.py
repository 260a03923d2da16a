# `unsqueeze_` or `resize_` on an input ends in an `IndexError`.
import io
import torch

def fn(a):
    a.unsqueeze_(1)

def through_export(fn, *, strict):
    def call(*args):
        module, file = (torch.nn.Module(), io.BytesIO())
        module.forward = fn
        torch.export.save(torch.export.export(module, args, strict=strict), file)
        return torch.export.load(io.BytesIO(file.getvalue())).module()(*args)
    return call

def run(f):
    a = torch.tensor([1.0, 2.0])
    return f(a)

run(fn)  # works
run(through_export(fn, strict=False))  # fails
