"""After set_ rebinds an empty tensor, tracing still treats it as empty. Reported as pytorch/pytorch#197399."""

import torch


def fn(grid):
    handle = torch.empty(0)
    handle.set_(grid[1:, 2])
    return handle[1] + 1


def make_inputs():
    return (torch.arange(12.0).view(3, 4),)
