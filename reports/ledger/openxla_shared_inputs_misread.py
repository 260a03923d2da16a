# Adding one slice of a buffer to another in place reads the wrong elements, when both are inputs.
import torch
import torch_xla

def fn(a, b):
    a.add_(b)

def run(f, device):
    s0 = torch.arange(1.0, 12).to(device)
    args = (s0[:4].view(2, 2), s0[7:].view(2, 2))
    f(*args)
    return args[0]

expected, actual = run(fn, "cpu"), run(torch.compile(fn, backend='openxla'), "xla")
torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False, msg=f"{actual=}\n{expected=}")
