"""AOTInductor mishandled a weight with no elements as it loaded a model. Fixed in pytorch/pytorch#114280."""

import torch


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.nothing = torch.nn.Parameter(torch.zeros(0, 4))
        self.weight = torch.nn.Parameter(torch.arange(12.0).view(3, 4))
        self.bias = torch.nn.Parameter(torch.arange(3.0) + 20)

    def forward(self, x):
        return x @ self.nothing.t(), x @ self.weight.t() + self.bias


fn = Model()


def make_inputs():
    return (torch.arange(8.0).view(2, 4),)
