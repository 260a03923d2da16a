"""copysign with a transposed first operand comes back row-major where eager keeps its layout. Reported as pytorch/pytorch#198364."""

import torch


def fn(magnitude, sign):
    return magnitude.copysign(sign)


def make_inputs():
    return torch.arange(12.0).view(4, 3).t(), torch.arange(-6.0, 6.0).view(3, 4)
