import torch


def fn(x):
    return x.flip(0)


def make_inputs():
    return (torch.arange(12.0)[1::2],)
