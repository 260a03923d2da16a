"""Under XLA a fill through an expanded view adds up its repeats."""

import torch


def fn(line):
    line[:2].expand(3, 2).fill_(-1)
    return line + 0.5


def make_inputs():
    return (torch.arange(6.0),)
