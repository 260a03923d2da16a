"""Copying bytes through bool views turns every non-zero byte into one. Reported as pytorch/pytorch#193760."""

import torch


def fn(dst, src):
    dst.view(torch.bool).copy_(src.view(torch.bool))
    return dst + 0.5


def make_inputs():
    return torch.zeros(3, 4), torch.arange(1.0, 13.0).view(3, 4)
