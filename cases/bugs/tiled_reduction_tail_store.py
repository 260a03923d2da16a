"""A 2D-tiled reduction over a channels_last input stores a whole vector in its tail block. Reported as pytorch/pytorch#196681."""

import torch


def fn(image):
    act = torch.nn.functional.gelu(image)
    extra = image.shape[2] - image.shape[1]
    lhs = torch.nn.functional.pad(act, (0, 0, 0, 0, 0, extra), value=0.25)
    rhs = torch.nn.functional.pad(act.permute(3, 2, 1, 0), (0, 0, 0, extra), value=0.25)
    return lhs @ rhs


def make_inputs():
    g = torch.Generator().manual_seed(0)
    return (torch.randn(1, 18, 18, 8, generator=g).permute(0, 3, 1, 2),)
