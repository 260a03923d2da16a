"""Clean: tied keys, where an unstable sort or topk may pick any order."""

import torch


def fn(keys):
    return (*keys.sort(1), *keys.topk(3, 1), keys.argmax(1))


def make_inputs():
    return ((torch.arange(120.0) % 3).view(40, 3).t(),)
