"""Mutating inputs that view one storage under different dtypes fails to compile. Reported as pytorch/pytorch#194747."""

import torch


def fn(floats, ints):
    floats.add_(1)
    return ints + 1


def make_inputs():
    pool = torch.arange(8.0)
    return pool[:6], pool.view(torch.int32)[2:]
