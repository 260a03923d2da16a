"""A view of an input that aliases a mutated input is rebuilt from the wrong offset. Reported as pytorch/pytorch#198095."""

import torch


def fn(whole, tail):
    whole.mul_(2)
    return tail[1]


def make_inputs():
    whole = torch.arange(15.0).view(5, 3).clone()
    return whole, whole[2:]
