"""An in-place foreach op reads a flipped copy of its target while overwriting it. Reported as pytorch/pytorch#198033."""

import torch


def fn(grid):
    torch._foreach_add_([grid], [grid.flip(0)])
    return grid


def make_inputs():
    return (torch.arange(30.0).view(6, 5),)
