"""Helpers with faults that `$FAULTS` switches on. They start in a fraction of a compiler's time."""

import copy
import os
import time

import torch


def rebuild(x):
    faults = os.environ.get("FAULTS", "").split()
    time.sleep(float(os.environ.get("PAUSE", "0")))
    if "declines" in faults and x.dim() != 1:
        raise NotImplementedError("only vectors tonight")
    if "empty" in faults and not x.numel():
        raise ValueError("no elements")
    twin = copy.deepcopy(x)
    if "bool" in faults and x.dtype == torch.bool:
        torch.empty(0, dtype=torch.bool).set_(twin.untyped_storage()).logical_not_()
    if "complex" in faults and x.is_complex():
        return twin[None]
    if "complex-raises" in faults and x.is_complex():
        raise TypeError("no complex numbers")
    if "half" in faults and x.dtype in (torch.float16, torch.bfloat16):
        return twin[None]
    return twin


def compacts(x):
    return x.contiguous().clone()
