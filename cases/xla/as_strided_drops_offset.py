"""Under XLA as_strided on a slice starts at the storage, not at the slice."""

import torch


def fn(line):
    return line[2:].as_strided((2,), (1,)) + 0.5


def make_inputs():
    return (torch.arange(6.0),)
