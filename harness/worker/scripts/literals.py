"""A small storage as a person would write it: its values, and no formula."""

import math
from typing import Any

import numpy as np
import torch

from harness.ir import source
from harness.ir.programs.program import Program
from harness.ir.tensors.inputs import Call, View
from harness.ir.tensors.layout import Shape
from harness.ir.tensors.source import MARK_PADDING, storage_source
from harness.worker.oracle.tensors import whole_storage

_LONGEST = 130  # characters, unless the formula is longer
_SHORTEST_RANGE = 5


def literal(call: Call, number: int, shape: Shape) -> str:
    """Empty if a formula is the better way."""
    storage = call.storages[number]
    is_overwritten = storage.marked or any(v.values for v in call.views if v.storage == number)
    is_range = storage.fill == "ramp" and storage.dtype != "bool" and not is_overwritten
    if is_range and storage.size >= _SHORTEST_RANGE:
        return ""
    values = _values(call, number).view(shape)
    dtype = (
        f", dtype={values.dtype}"
        if storage.dtype not in ("float32", "int64", "bool", "complex64")
        else ""
    )
    if not storage.size:
        dtype = "" if storage.dtype == "float32" else f", dtype={values.dtype}"
        return f"torch.empty({shape}{dtype})"
    if storage.size >= _SHORTEST_RANGE and (values == values.flatten()[0]).all():
        return f"torch.full({shape}, {_listed(values.flatten()[0].item(), values.dtype)}{dtype})"
    longest = max(_LONGEST, len(storage_source(storage)))
    if storage.size > longest:
        return ""
    text = f"torch.tensor({_listed(values.tolist(), values.dtype)}{dtype})"
    return text if len(text) <= longest else ""


def _values(call: Call, number: int) -> torch.Tensor:
    views = [View(v.storage, v.layout, values=v.values) for v in call.views if v.storage == number]
    names = tuple(f"x{at}" for at in range(len(views)))
    lines = source.call_lines(Call(call.storages, tuple(views)), Program(names, (), ()), names)
    scope: dict[str, Any] = {"torch": torch}
    exec("\n".join([MARK_PADDING, *lines]), scope)
    return whole_storage(scope["x0"])


def _listed(value: Any, dtype: torch.dtype) -> str:
    if isinstance(value, list):
        return f"[{', '.join(_listed(item, dtype) for item in value)}]"
    if isinstance(value, complex):
        real, imag = (_listed(part, dtype.to_real()) for part in (value.real, value.imag))
        is_plain = all(math.isfinite(part) and part for part in (value.real, value.imag))
        return f"{real}+{imag}j".replace("+-", "-") if is_plain else f"complex({real}, {imag})"
    if isinstance(value, float) and not math.isfinite(value):
        return ("-" if value < 0 else "") + f"torch.{abs(value)}"
    is_single = isinstance(value, float) and dtype != torch.float64
    return str(np.float32(value) if is_single else value)
