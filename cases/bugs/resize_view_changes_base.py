"""resize_ on a same-shape view also resizes the tensor it was taken from. Reported as pytorch/pytorch#191449."""

import torch


def fn(seed):
    owner = seed * 2
    owner.view(-1).resize_(2)
    return owner - 1


def make_inputs():
    return (torch.arange(5.0),)
