"""Backward recomputes a value from an input that the forward has since overwritten. Reported as pytorch/pytorch#197039."""

import torch


def fn(weights, state):
    out = weights * (state + 1).sin()
    state.mul_(3)
    return out


def make_inputs():
    return torch.arange(6.0).requires_grad_(), torch.arange(6.0)


BACKWARD = True
