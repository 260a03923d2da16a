"""An in-place add on a self-overlapping as_strided view updates shared elements once, eager more often. Reported as pytorch/pytorch#174371."""

import torch


def fn(line):
    line.as_strided((3, 3), (1, 1)).add_(1)
    return line * 2


def make_inputs():
    return (torch.arange(6.0),)
