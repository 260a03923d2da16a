"""The infinity norm over a negative dim of an empty batch is rejected during tracing. Reported as pytorch/pytorch#197097."""

import torch


def fn(batch):
    return torch.linalg.vector_norm(batch, float("inf"), -1)


def make_inputs():
    return (torch.ones(4, 3)[:0],)
