"""Decides whether two tensors hold the same values."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.testing._comparison import default_tolerances

from harness.worker.oracle.arithmetic import differing, distance, is_inexact, widen
from harness.worker.oracle.shadow.marks import MAGNIFIED, MARGIN, UNDEFINED, Mark, Tolerance

_PIECE = 2**20  # elements that are judged at once; each takes a dozen float64 temporaries


@dataclass(frozen=True, slots=True)
class Mismatch:
    wrong: Tensor
    allowed: Tensor | None = None
    left_out: tuple[str, ...] = ()
    plain: bool = True  # `assert_close` on the whole tensor fails now, and passes on a right answer


def judge(expected: Tensor, actual: Tensor, tolerance: Tolerance | None) -> Mismatch:
    """Without a tolerance, every difference is wrong: the caller then makes a shadow run, and asks again."""
    wrong = differing(expected, actual)
    if tolerance is None or tolerance.marks.shape != expected.shape or not wrong.any():
        return Mismatch(wrong)
    if dtype := tolerance.bits_of:
        floats = judge(expected.view(dtype), actual.view(dtype), replace(tolerance, bits_of=None))
        wrong = floats.wrong | wrong & (tolerance.marks == Mark.MOVED)
        return Mismatch(wrong, None, floats.left_out, plain=False)
    if expected.numel() <= _PIECE:
        return _judge_piece(expected, actual, tolerance)
    sides = (side.reshape(-1).split(_PIECE) for side in (expected, actual))
    pieces = list(map(_judge_piece, *sides, tolerance.split(_PIECE)))
    allowed = [piece.allowed for piece in pieces if piece.allowed is not None]
    return Mismatch(
        torch.cat([piece.wrong for piece in pieces]).view(expected.shape),
        torch.cat(allowed).view(expected.shape) if allowed else None,
        tuple(dict.fromkeys(text for piece in pieces for text in piece.left_out)),
        plain=False,
    )


def _judge_piece(expected: Tensor, actual: Tensor, tolerance: Tolerance) -> Mismatch:
    wrong, marks = differing(expected, actual), tolerance.marks
    left_out = [text for mark, text in UNDEFINED.items() if (wrong & (marks == mark)).any()]
    wrong &= marks < Mark.ADMITTED
    defined = bool((marks <= Mark.ROUNDED).all())
    if tolerance.truth is None or tolerance.spread is None or tolerance.has_nan is None:
        return Mismatch(wrong, None, tuple(left_out), defined)

    eager, got, truth = widen(expected), widen(actual), tolerance.truth
    spread = torch.maximum(distance(eager, truth).nan_to_num(0, 0), tolerance.spread)
    size = torch.where(eager.isfinite(), eager, truth).abs().nan_to_num(0, 0)
    usual = usual_tolerance(expected.dtype, size)
    allowed = torch.where(marks == Mark.MOVED, 0, usual + MARGIN * spread)
    if (magnified := marks == Mark.MAGNIFIED).any():
        # A few runs show how large a step can be, and not which elements can take it.
        step = spread[magnified].max()
        allowed = allowed.where(~magnified, torch.where(step > usual, MARGIN**2 * step, torch.inf))
    # Eager may overflow in a narrow type where a backend that keeps wider intermediates does not.
    error = torch.minimum(distance(got, eager), distance(got, widen(truth.to(expected.dtype))))
    error = torch.where(marks == Mark.MOVED, distance(got, eager), error)
    if not is_inexact(expected):  # float64 may have lost the digits that differ
        error = torch.where(spread > 0, error, error.clamp(min=1))
    excused = error <= allowed
    excused &= ~got.isnan() | tolerance.has_nan | (error == 0)
    if tolerance.has_finite is not None:  # between NaN and an infinity, the spread is infinite
        excused &= ~got.isfinite() | tolerance.has_finite | (marks > Mark.ROUNDED)
    scale = size if tolerance.spread.dim() else size.max()  # one spread for the whole tensor
    if (wrong & excused & (error > MARGIN * usual + scale / 100)).any():
        left_out.append(MAGNIFIED)
    wrong &= ~excused
    plain = defined and bool((spread <= usual).all() and (wrong & (error > 2 * usual)).any())
    return Mismatch(wrong, allowed, tuple(dict.fromkeys(left_out)), plain)


def usual_tolerance(dtype: torch.dtype, size: Tensor) -> Tensor:
    """What `assert_close` allows, for values of this size."""
    rtol, atol = default_tolerances(dtype)
    return atol + rtol * size


def worst_element(
    expected: Tensor, actual: Tensor, mismatch: Mismatch
) -> tuple[tuple[int, ...], float]:
    """The index of the largest error, and what was allowed there."""
    worst = torch.where(mismatch.wrong, distance(widen(actual), widen(expected)), -1).argmax()
    index = tuple(int(i) for i in np.unravel_index(int(worst), expected.shape))
    allowed = 0.0 if mismatch.allowed is None else float(mismatch.allowed[index])
    return index, min(allowed, 1e300)  # any number, but no NaN


def describe(expected: Tensor, actual: Tensor, mismatch: Mismatch) -> tuple[str, str, str]:
    """The worst element on each side, and a sentence on the whole difference."""
    index, allowed = worst_element(expected, actual, mismatch)
    want, got = (_number(tensor[index]) for tensor in (expected, actual))
    limit = f"{allowed:.3g} allowed" if allowed else "must be exact"
    count = f"{int(mismatch.wrong.sum())} of {expected.numel()} elements differ"
    return (
        want,
        got,
        f"{count}; the worst is at {list(index)}: got {got}, expected {want} ({limit})",
    )


def preview(tensor: Tensor, most: int = 12) -> str:
    shown = " ".join(_number(value) for value in tensor.reshape(-1)[:most])
    return f"[{shown}{' ...' if tensor.numel() > most else ''}]"


def _number(value: Tensor) -> str:
    if not is_inexact(value):
        return str(value.item())
    return f"{widen(value).item():.{15 if value.dtype.to_real() == torch.float64 else 7}g}"
