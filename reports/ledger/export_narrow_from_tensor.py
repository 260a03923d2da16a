# `narrow` with a tensor as its start ends in an internal error.
import io
import torch

def fn(a, b):
    return torch.narrow(a, 0, b, 2)

def through_export(fn, *, strict):
    def call(*args):
        module, file = (torch.nn.Module(), io.BytesIO())
        module.forward = fn
        torch.export.save(torch.export.export(module, args, strict=strict), file)
        return torch.export.load(io.BytesIO(file.getvalue())).module()(*args)
    return call

a = torch.tensor([1.0, 2.0, 3.0])
b = torch.tensor(1)
fn(a, b)  # works
through_export(fn, strict=False)(a, b)  # fails
