"""A flat argmin over a pointwise op on a transpose returns the position in memory order. Reported as pytorch/pytorch#197739."""

import torch


def fn(costs):
    return (costs.t() * 2).argmin()


def make_inputs():
    costs = torch.arange(15.0).view(3, 5)
    costs[1, 3] = -1
    return (costs,)
