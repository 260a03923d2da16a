"""Asking a permuted XLA tensor whether it is contiguous must not trip an assertion. Fixed in pytorch/xla#7998."""

import torch


def fn(x):
    view = x.permute(2, 0, 1)
    view.is_contiguous()  # the answer is XLA's own affair
    return view.contiguous() * 2


def make_inputs():
    return (torch.arange(24.0).view(2, 3, 4),)
