"""Clean: dropout masks are random and need not match."""

import torch


def fn(base):
    return torch.nn.functional.dropout(base, 0.5, training=True) + torch.randn_like(base)


def make_inputs():
    return (torch.arange(1.0, 129.0).view(8, 16)[:, ::2],)
