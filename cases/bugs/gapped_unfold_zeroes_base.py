"""Writing through unfold windows with gaps zeroes the elements between the windows. Reported as pytorch/pytorch#198102."""

import torch


def fn(series):
    series.unfold(0, 2, 5).neg_()
    return series + 0.5


def make_inputs():
    return (torch.arange(1.0, 13.0),)
