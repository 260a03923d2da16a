"""An as_strided view that exceeds its storage is read where eager raises. Reported as pytorch/pytorch#195665."""

import torch

RAISES = True


def fn(short):
    return (short + 1).as_strided((4, 4), (4, 1)).cumsum(0)


def make_inputs():
    return (torch.arange(3.0),)
