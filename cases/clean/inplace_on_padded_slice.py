"""Clean: an in-place update of an offset slice changes the view and nothing around it."""

import torch


def fn(window):
    window[1:].mul_(2)
    return window[:, 1]


def make_inputs():
    return (torch.arange(80.0).view(8, 10)[2:6, 1:8:2],)
