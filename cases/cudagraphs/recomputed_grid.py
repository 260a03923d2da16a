"""Clean: the twin of cached_grid, which makes its grid again on every run."""

import torch


class Head(torch.nn.Module):
    def forward(self, boxes):
        self.grid = torch.arange(boxes.shape[1], dtype=boxes.dtype) * 8
        return boxes.sigmoid() + self.grid


fn = Head()


def make_inputs():
    return (torch.arange(12.0).view(4, 3).t(),)
