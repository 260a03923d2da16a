"""A graph for overlapping mutated inputs keeps the first call's offsets and writes outside both views. Reported as pytorch/pytorch#184481."""

import torch


def fn(left, right):
    left.add_(10)
    return left * right


def make_calls():
    one, two = torch.arange(16.0), torch.arange(16.0)
    return [(one[:6], one[1:7]), (two[8:14], two[9:15])]
