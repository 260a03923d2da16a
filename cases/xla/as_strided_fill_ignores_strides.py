"""Under XLA a fill through as_strided writes the first elements, not the strided ones."""

import torch


def fn(line):
    line.as_strided((2, 2), (3, 1)).fill_(-1)
    return line + 0.5


def make_inputs():
    return (torch.arange(6.0),)
