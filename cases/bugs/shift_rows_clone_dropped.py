"""The clone protecting an overlapping shift of an input's rows is optimised away. Reported as pytorch/pytorch#197829."""

import torch


def fn(history):
    history[1:] = history[:-1].clone()
    return history


def make_inputs():
    return (torch.arange(160.0).view(5, 32),)
