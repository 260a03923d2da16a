# Under `inference_mode`, a view of an ordinary tensor raises, and so does `nn.Linear`.
import torch
import torch_xla

def fn(a):
    v0 = a.view_as(a)
    return v0

CONTEXT = torch.inference_mode

def run(f, device):
    s0 = torch.arange(1.0, 3).to(device)
    args = (s0[:],)
    with CONTEXT(), torch.device(device):
        result = f(*args)
    torch_xla.sync(wait=True)
    return result

run(fn, "cpu")  # works
run(fn, "xla")  # fails
