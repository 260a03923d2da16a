"""Multiplying by a constant tensor of ones returns the input's own storage instead of a new tensor. Reported as pytorch/pytorch#197893."""

import torch


def fn(signal):
    return signal * torch.ones_like(signal)


def make_inputs():
    return (torch.arange(6.0).view(2, 3),)
