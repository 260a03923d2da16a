"""With XLA's dynamo backend a write to one input is not seen through another that overlaps it."""

import torch


def fn(left, right):
    left.add_(1)
    return right * 2


def make_inputs():
    line = torch.arange(6.0)
    return line[:3], line[1:4]
