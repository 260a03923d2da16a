"""A slice_scatter result is built in the input's buffer and wiped by a later fill of that input. Reported as pytorch/pytorch#198094."""

import torch


def fn(canvas, patch):
    merged = canvas.slice_scatter(patch, 0, 2, 4)
    canvas.fill_(-1)
    return merged


def make_inputs():
    return torch.arange(15.0).view(5, 3), torch.arange(100.0, 106.0).view(2, 3)
