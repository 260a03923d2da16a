"""Clean: strides and offsets of tensors with no elements address nothing."""

import torch


def fn(nothing):
    return nothing + 1, torch.cat((nothing, nothing), 2), (nothing * 2)[1:], nothing.sum(1)


def make_inputs():
    return (torch.ones(4, 5, 3).permute(2, 1, 0)[:, 2:2],)
