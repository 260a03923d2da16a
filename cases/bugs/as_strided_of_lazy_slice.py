"""as_strided on a slice of an intermediate reads a compacted copy instead of the base storage. Reported as pytorch/pytorch#197431."""

import torch


def fn(seed):
    every_other = seed.repeat(2, 3)[:, ::2]
    return every_other.as_strided((2, 3), (1, 1)) + 1


def make_inputs():
    return (torch.arange(4.0).view(2, 2),)
