"""Tells the sums that no order of their terms can round."""

import math
from typing import Any

import torch
from torch import Tensor

from harness.ops.op import Tag
from harness.worker.oracle.arithmetic import roundoff, widen
from harness.worker.oracle.shadow.operators import REFUSALS, Invocation


def is_exact_sum(call: Invocation) -> bool:
    """So it is if every term is a multiple of one power of two, and the sum of their sizes fits."""
    is_scaled = any(call.get(name, 1) != 1 for name in ("alpha", "beta"))
    if not call.has(Tag.SUMS) or is_scaled or any(t.is_complex() for t in call.read):
        return False
    if not (floats := [tensor for tensor in call.read if tensor.is_floating_point()]):
        return False
    dtypes = {tensor.dtype for tensor in (*floats, *call.written)}
    dtypes.add(call.get("dtype", floats[0].dtype))
    limit = math.prod(map(_grid, floats)) / max(map(roundoff, dtypes))

    def change(_: str, leaf: Any) -> Any:
        if isinstance(leaf, Tensor):
            return widen(leaf).abs() if leaf.is_floating_point() else leaf
        return torch.float64 if isinstance(leaf, torch.dtype) else leaf

    try:
        return bool((call(change) <= limit).all())
    except REFUSALS:
        return False


def _grid(tensor: Tensor) -> float:
    """The largest power of two, up to 1, of which every element is a multiple."""
    mantissa, exponent = widen(tensor).nan_to_num(0, 0, 0).frexp()
    digits = (mantissa * 2.0**53).long()
    lowest = (digits & -digits).double().ldexp(exponent - 53).masked_fill(digits == 0, 1)
    return min(float(lowest.min()), 1.0) if lowest.numel() else 1.0
