"""Reads from the shadow memory how far another right answer may lie from a result."""

from dataclasses import replace

import torch
from torch import Tensor

from harness.worker.oracle.arithmetic import distance, is_inexact, magnitude, roundoff, widen
from harness.worker.oracle.shadow.coarse import pooled
from harness.worker.oracle.shadow.marks import Mark, Tolerance, combined, is_open, worst_of
from harness.worker.oracle.shadow.memory import Shadow
from harness.worker.oracle.tensors import has_memory, read

_LEAST_STEP = 16  # roundings


def tolerance_of(tensor: Tensor, shadow: Shadow, *, is_padding: bool = False) -> Tolerance:
    """No branch that Python may take writes to padding."""
    shadow.notice_writes(tensor)
    if dtype := _float_behind(tensor, shadow):
        floats = tolerance_of(tensor.view(dtype), shadow, is_padding=is_padding)
        return replace(floats, bits_of=dtype)
    entry = shadow.entry(tensor) if has_memory(tensor) else None
    worst, escaped = (
        (Mark.MOVED,) * 2 if is_padding else (shadow.escapes.worst, shadow.escapes.least)
    )
    if escaped == Mark.ROUNDED and not (is_inexact(tensor) and entry and entry.is_written):
        worst = escaped = Mark.MOVED
    marks = shadow.marks(tensor).cpu()
    marks = combined(marks, torch.full_like(marks, worst))
    found = Tolerance(marks.where(is_open(marks), marks.clamp(min=escaped)), escaped=escaped)
    if entry:
        draws = shadow.draws(tensor) if worst <= Mark.ROUNDED and not is_padding else None
        found = replace(
            found,
            is_untracked=entry.is_untracked,
            family=entry.family,
            origin=entry.origin,
            draws=None if draws is None else read(draws),
            is_written=entry.is_written,
        )
    has_runs = is_inexact(tensor) or shadow.has_perturbed(tensor)
    is_exact = worst_of(found.marks) == Mark.MOVED or not has_runs
    return found if is_exact else _with_spread(found, tensor, shadow)


def tolerance_of_numbers(numbers: Tensor, shadow: Shadow) -> Tolerance:
    """For what Python or numpy holds."""
    marks = torch.full_like(numbers, max(shadow.escapes.least, Mark.ROUNDED), dtype=torch.uint8)
    if not is_inexact(numbers):
        return Tolerance(marks)
    spread = shadow.outside_error(numbers, shadow.escapes.roundoff) / 2
    if not numbers.dim() and (known := shadow.escapes.spreads.get(numbers.item())) is not None:
        spread = shadow.escapes.roundoff * magnitude(numbers) + known  # as `item` gave it
    return Tolerance(marks, widen(numbers), spread, numbers.isnan())


def borrowed(tolerance: Tolerance | None, values: Tensor | None) -> Tolerance | None:
    """For the `values` of a run with no shadow memory: the widest spread of another run's."""
    if tolerance is None or values is None or tolerance.bits_of:
        return None
    marks = torch.full(values.shape, Mark.ONE_OF_FEW, dtype=torch.uint8)
    marks = tolerance.marks if tolerance.marks.shape == values.shape else marks
    if tolerance.spread is None or not is_inexact(values) or not tolerance.spread.numel():
        return Tolerance(marks)
    return Tolerance(marks, widen(values), magnitude(tolerance.spread).max(), values.isnan())


def _with_spread(tolerance: Tolerance, tensor: Tensor, shadow: Shadow) -> Tolerance:
    perturbed = (widen(read(run)) for run in shadow.perturbed_to_read(tensor))
    truth = next(perturbed)
    spread = torch.zeros(truth.shape, dtype=torch.float64, device="cpu")
    has_nan, has_finite, widest = truth.isnan(), truth.isfinite(), 0.0
    for run in perturbed:
        has_finite |= run.isfinite()
        spread, has_nan = torch.maximum(spread, distance(run, truth)), has_nan | run.isnan()
    if shadow.is_coarse and is_inexact(tensor) and truth.numel():
        spread, widest = pooled(spread, magnitude(truth))
    marks = tolerance.marks
    if (magnified := marks == Mark.MAGNIFIED).any():
        is_step = spread > _LEAST_STEP * roundoff(tensor.dtype) * magnitude(truth)[magnified].max()
        if not is_step[magnified].any():  # so it takes more runs to tell whether there can be one
            marks, shadow.escapes.has_rounding = marks.masked_fill(magnified, Mark.MIXED), True
    return replace(
        tolerance,
        marks=marks,
        truth=truth,
        spread=spread,
        has_nan=has_nan,
        has_finite=has_finite,
        widest=widest,
    )


def _float_behind(tensor: Tensor, shadow: Shadow) -> torch.dtype | None:
    """The type of the floats whose bits an integer view shows, each one whole."""
    entry = shadow.entry(tensor) if has_memory(tensor) and not is_inexact(tensor) else None
    dtype = entry.component if entry and entry.perturbed else None
    fits = dtype and dtype.is_floating_point and dtype.itemsize == tensor.element_size()
    return dtype if fits else None
