"""Clean: eager and compiled both reject an impossible view, with different exception types."""

import torch

RAISES = True


def fn(grid):
    return grid.view(-1)


def make_inputs():
    return (torch.arange(12.0).view(3, 4).t(),)
