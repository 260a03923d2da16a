"""A write through as_strided that reaches past a sliced input into its base is refused or lost. Reported as pytorch/pytorch#140171."""

import torch


def fn(head):
    head.as_strided((4,), (1,), 4).mul_(10)
    return head + 1


def make_inputs():
    return (torch.arange(1.0, 13.0)[:6],)
