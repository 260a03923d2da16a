"""A grid that is made inside the compiled region and kept is overwritten by the next run. Fixed for one model in pytorch/benchmark#2619."""

import torch


class Head(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.grid = None

    def forward(self, boxes):
        if self.grid is None:
            self.grid = torch.arange(boxes.shape[1], dtype=boxes.dtype) * 8
        return boxes.sigmoid() + self.grid


fn = Head()


def make_inputs():
    return (torch.arange(12.0).view(4, 3).t(),)
