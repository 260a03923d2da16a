# `istft` fails a check inside XLA, which kills the process.
import torch
import torch_xla
import torch.utils._pytree

def fn(a):
    return torch.istft(a, n_fft=4)

def run(f, device):
    s0 = torch.arange(1, 19).to(torch.complex64).to(device)
    args = (s0.view(3, 3, 2),)
    result = f(*args)
    torch_xla.sync(wait=True)
    [x.cpu() for x in torch.utils._pytree.tree_leaves([result, args, s0]) if torch.is_tensor(x)]
    return result

run(fn, "cpu")  # works
run(fn, "xla")  # fails
