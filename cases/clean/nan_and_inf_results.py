"""Clean: both sides put NaN and infinities in the same places."""

import torch


def fn(numbers):
    return numbers.log(), 1 / numbers, numbers.log().amax(0)


def make_inputs():
    return (torch.arange(-6.0, 6.0).view(3, 4).t(),)
