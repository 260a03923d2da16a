# Export drops an assignment to `.data` without a word.
import io
import torch

def fn(a, b):
    b.data = a
    return b

def through_export(fn, *, strict):
    def call(*args):
        module, file = (torch.nn.Module(), io.BytesIO())
        module.forward = fn
        torch.export.save(torch.export.export(module, args, strict=strict), file)
        return torch.export.load(io.BytesIO(file.getvalue())).module()(*args)
    return call

def run(f):
    a = torch.tensor([1.0, 2.0])
    b = torch.tensor([11.0, 12.0])
    return f(a, b)

expected, actual = run(fn), run(through_export(fn, strict=False))
torch.testing.assert_close(actual, expected, equal_nan=True, msg=f"{actual=}\n{expected=}")
