"""Clean: fusion skips bfloat16 rounding of intermediates before a transposed reduction."""

import torch


def fn(samples):
    return ((samples * 1.1 + 0.3).square() / 1.7).mean(1)


def make_inputs():
    g = torch.Generator().manual_seed(0)
    return (torch.rand(300, 64, generator=g).bfloat16().t(),)
