"""Inductor's clone_preserve_strides miscounts the storage of an empty tensor. Fixed in pytorch/pytorch#139458 (2.6.0)."""

import torch
from torch._inductor.utils import clone_preserve_strides

BACKENDS = ["eager"]


def fn(*tensors):
    return [clone_preserve_strides(x) for x in tensors]


def reference(*tensors):
    return [x.clone() for x in tensors]


def make_inputs():
    return torch.empty(3, 0), torch.empty(2, 0, 3)
