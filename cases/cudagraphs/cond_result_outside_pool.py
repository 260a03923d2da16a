"""The result of torch.cond enters the next graph inside a list, where the tree manager misses it.

Without graphs the branch only rounds differently, which is a match.
"""

import torch


def fn(x):
    return torch.cond(x.sum() > 0, lambda t: (t * 1.1).tanh().sum(0), lambda t: t.sum(0), (x,))


def make_inputs():
    return (torch.rand(70, 40),)
