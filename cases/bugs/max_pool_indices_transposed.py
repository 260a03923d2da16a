"""Max-pool indices are transposed inside each window when the spatial dims are swapped. Reported as pytorch/pytorch#197434."""

import torch


def fn(image):
    return torch.nn.functional.max_pool2d(image, 6, return_indices=True)


def make_inputs():
    g = torch.Generator().manual_seed(0)
    return (torch.randperm(432, generator=g).float().view(1, 3, 12, 12).mT,)
