"""Upsampling an input with an empty spatial dim reads out of bounds where eager raises. Reported as pytorch/pytorch#197095."""

import torch

RAISES = True


def fn(image):
    return torch.nn.functional.interpolate(image, size=(3, 3), mode="nearest")


def make_inputs():
    return (torch.ones(1, 2, 4, 4)[:, :, :0],)
