# `masked_select` bounds its result by its input's size before broadcasting, so the exported program raises.
import io
import torch

def fn(a, b):
    return torch.masked_select(a, b)

def through_export(fn, *, strict):
    def call(*args):
        module, file = (torch.nn.Module(), io.BytesIO())
        module.forward = fn
        torch.export.save(torch.export.export(module, args, strict=strict), file)
        return torch.export.load(io.BytesIO(file.getvalue())).module()(*args)
    return call

a = torch.tensor([[1.0, 2.0, 3.0, 4.0]])
b = torch.tensor([[True, False, False, True], [False, True, False, True], [True, False, True, False], [True, True, False, True]])
fn(a, b)  # works
through_export(fn, strict=False)(a, b)  # fails
