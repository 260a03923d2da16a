# Batch and instance normalization keep the biased running variance, where eager keeps the unbiased one.
import torch
import torch_xla

def run(device):
    layer = torch.nn.BatchNorm1d(1).to(device)
    layer(torch.tensor([[1.0], [3.0]]).to(device))
    return layer.running_var.cpu()

expected, actual = run("cpu"), run("xla")
torch.testing.assert_close(actual, expected)
