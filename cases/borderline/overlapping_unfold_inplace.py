"""An idempotent in-place op on overlapping unfold windows is refused at compile time. Reported as pytorch/pytorch#165409."""

import torch


def fn(series):
    return (series - 4).unfold(0, 3, 1).relu_()


def make_inputs():
    return (torch.arange(8.0),)
