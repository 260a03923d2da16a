"""Reading an input that has no backing memory (the gradient of sgn) kills the process. Reported as pytorch/pytorch#197067."""

import torch


def fn(grad):
    return grad[1] - 2


def make_inputs():
    leaf = torch.arange(1.0, 6.0, requires_grad=True)
    return torch.autograd.grad(leaf.sgn().sum(), leaf)
