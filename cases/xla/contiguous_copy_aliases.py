"""Under XLA contiguous() of a transpose is no copy, so a write to it changes the input."""

import torch


def fn(line):
    return line.view(2, 3).t().contiguous().add_(10)


def make_inputs():
    return (torch.arange(6.0),)
