# A function that calls `torch.func.grad` cannot be exported: a tensor without a storage is asked for its data.
import io
import torch

def fn(a):
    def _func_grad0(a):
        v0 = a * 2
        return v0.sum()
    v0 = torch.func.grad(_func_grad0)(a)
    return v0

def through_export(fn, *, strict):
    def call(*args):
        module, file = (torch.nn.Module(), io.BytesIO())
        module.forward = fn
        torch.export.save(torch.export.export(module, args, strict=strict), file)
        return torch.export.load(io.BytesIO(file.getvalue())).module()(*args)
    return call

a = torch.tensor([1.0, 2.0])
fn(a)  # works
through_export(fn, strict=False)(a)  # fails
