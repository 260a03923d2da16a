# `istft` fails a check inside XLA, which kills the process.
import torch
import torch_xla

def fn(a, b):
    v0 = torch.istft(a, n_fft=4, window=b, center=True, return_complex=True)
    return v0

def run(f, device):
    s0 = torch.arange(1, 33).to(torch.complex64).to(device)
    s1 = torch.arange(11, 15).to(torch.complex64).to(device)
    args = (s0.view(4, 4, 2), s1[:])
    result = f(*args)
    torch_xla.sync(wait=True)
    return result

run(fn, "cpu")  # works
run(fn, "xla")  # fails
