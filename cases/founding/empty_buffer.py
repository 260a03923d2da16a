"""AOTInductor cannot compile a module that holds an empty buffer. Fixed in pytorch/pytorch#139458 (2.6.0)."""

import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("memory", torch.zeros(3, 0))

    def forward(self, x):
        return torch.cat([self.memory, x], 1) * 2, self.memory + 1


fn = Model()


def make_inputs():
    return (torch.arange(6.0).view(3, 2),)
