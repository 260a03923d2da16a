# An integer that is written through a view of a `float16` tensor changes if its bits spell a NaN.
import torch
import torch_xla

def run(device):
    bits = torch.ones(2, dtype=torch.float16).to(device).view(torch.int16)
    bits[...] = torch.tensor([-1, 5], dtype=torch.int16).to(device)
    return bits.cpu()

expected, actual = run("cpu"), run("xla")
torch.testing.assert_close(actual, expected)
