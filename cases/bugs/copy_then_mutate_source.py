"""A full-slice copy between inputs receives the source as it is after a later in-place update. Reported as pytorch/pytorch#198131."""

import torch


def fn(backup, live):
    backup[0:, :] = live[0:, :]
    live.mul_(3)
    return live


def make_inputs():
    return torch.zeros(2, 5), torch.arange(10.0).view(2, 5)
