"""Clean: a long float32 sum over a stepped slice differs only by summation order."""

import torch


def fn(samples):
    return samples.sum(1)


def make_inputs():
    g = torch.Generator().manual_seed(0)
    return (torch.rand(4, 150001, generator=g)[:, 1::3],)
