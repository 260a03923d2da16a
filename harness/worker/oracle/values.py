"""Decides whether two tensors hold the same values."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.testing._comparison import default_tolerances

from harness.worker.oracle.arithmetic import (
    differing,
    distance,
    is_inexact,
    magnitude,
    roundoff,
    underflow,
    widen,
)
from harness.worker.oracle.shadow.marks import MAGNIFIED, MARGIN, UNDEFINED, Mark, Tolerance

_PIECE = 2**20  # elements that are judged at once; each takes a dozen float64 temporaries
# Times what rounding can do to an element. Between these two, the default tolerances decide.
_IMPRECISE, _GROSS = 8, 2000
_GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True, slots=True)
class Excess:
    """The elements whose error is above a limit."""

    where: Tensor
    allowed: Tensor | None = None  # None: they must be exact
    plain: bool = (
        False  # `assert_close` on the whole tensor fails now, and passes on a right answer
    )


@dataclass(frozen=True, slots=True)
class Mismatch:
    wrong: Excess
    imprecise: Excess | None = None
    left_out: tuple[str, ...] = ()


def judge(expected: Tensor, actual: Tensor, tolerance: Tolerance | None) -> Mismatch:
    """Without a tolerance, every difference is wrong: the caller then makes a shadow run, and asks again."""
    wrong = differing(expected, actual)
    if tolerance is None or tolerance.marks.shape != expected.shape or not wrong.any():
        return Mismatch(Excess(wrong, plain=True))
    if dtype := tolerance.bits_of:
        floats = judge(expected.view(dtype), actual.view(dtype), replace(tolerance, bits_of=None))
        wrong = floats.wrong.where | wrong & (tolerance.marks == Mark.MOVED)
        return Mismatch(Excess(wrong), None, floats.left_out)
    peak = float(magnitude(expected).max())
    if expected.numel() <= _PIECE:
        return _judge_piece(expected, actual, tolerance, peak)
    sides = (side.reshape(-1).split(_PIECE) for side in (expected, actual))
    pieces = list(map(_judge_piece, *sides, tolerance.split(_PIECE), itertools.repeat(peak)))
    imprecise = [piece.imprecise for piece in pieces if piece.imprecise]
    return Mismatch(
        _joined([piece.wrong for piece in pieces], expected.shape),
        _joined(imprecise, expected.shape) if imprecise else None,
        tuple(dict.fromkeys(text for piece in pieces for text in piece.left_out)),
    )


def _joined(pieces: list[Excess], shape: torch.Size) -> Excess:
    allowed = [piece.allowed for piece in pieces if piece.allowed is not None]
    where = torch.cat([piece.where for piece in pieces]).view(shape)
    return Excess(where, torch.cat(allowed).view(shape) if allowed else None)


def _judge_piece(expected: Tensor, actual: Tensor, tolerance: Tolerance, peak: float) -> Mismatch:
    """`peak` is the largest finite magnitude in the whole tensor."""
    wrong, marks = differing(expected, actual), tolerance.marks
    left_out = [text for mark, text in UNDEFINED.items() if (wrong & (marks == mark)).any()]
    wrong &= marks < Mark.ADMITTED
    defined = bool((marks <= Mark.ROUNDED).all())
    if tolerance.truth is None or tolerance.spread is None or tolerance.has_nan is None:
        return Mismatch(Excess(wrong, plain=defined), None, tuple(left_out))

    dtype, eager, got, truth = expected.dtype, widen(expected), widen(actual), tolerance.truth
    spread = torch.maximum(distance(eager, truth).nan_to_num(0, 0), tolerance.spread)
    size = magnitude(torch.where(eager.isfinite(), eager, truth))
    # A rounded element that no run moves, such as a zero after a ReLU, has no scale of its own.
    last_place = roundoff(dtype) * size.where(spread > 0, peak) * (marks >= Mark.ROUNDED)
    rounding = MARGIN * torch.maximum(spread, last_place) * is_inexact(expected)
    spread = spread.clamp(min=tolerance.widest)
    usual, floor = usual_tolerance(dtype, size), underflow(dtype)
    allowed = usual + MARGIN * spread
    if is_inexact(expected):
        allowed = torch.minimum(allowed, floor + _GROSS * rounding)
    allowed = allowed.masked_fill(marks == Mark.MOVED, 0)
    if (magnified := marks == Mark.MAGNIFIED).any():
        # A few runs show how large a step can be, and not which elements can take it.
        allowed = allowed.where(~magnified, allowed.clamp(min=MARGIN**2 * spread[magnified].max()))
    # Eager may overflow in a narrow type where a backend that keeps wider intermediates does not.
    error = torch.minimum(distance(got, eager), distance(got, widen(truth.to(dtype))))
    error = torch.where(marks == Mark.MOVED, distance(got, eager), error)
    if not is_inexact(expected):  # float64 may have lost the digits that differ
        error = torch.where(spread > 0, error, error.clamp(min=1))
    excused = error <= allowed
    excused &= ~got.isnan() | tolerance.has_nan | (error == 0)
    if tolerance.has_finite is not None:  # between NaN and an infinity, the spread is infinite
        is_eagers = distance(got, eager) <= usual  # float64 may take another algorithm
        excused &= ~got.isfinite() | tolerance.has_finite | is_eagers | (marks > Mark.ROUNDED)
    scale = peak if tolerance.widest else size
    if (wrong & excused & (error > MARGIN * usual + scale / 100)).any():
        left_out.append(MAGNIFIED)
    precise = floor + _IMPRECISE * torch.maximum(rounding, MARGIN * spread)
    imprecise = Excess(wrong & excused & (marks <= Mark.ROUNDED) & (error > precise), precise)
    wrong &= ~excused
    plain = defined and bool((spread <= usual).all() and (wrong & (error > 2 * usual)).any())
    return Mismatch(Excess(wrong, allowed, plain), imprecise, tuple(dict.fromkeys(left_out)))


def usual_tolerance(dtype: torch.dtype, size: Tensor) -> Tensor:
    """What `assert_close` allows, for values of this size."""
    rtol, atol = default_tolerances(dtype)
    return atol + rtol * size


def worst_element(
    expected: Tensor, actual: Tensor, excess: Excess
) -> tuple[tuple[int, ...], float]:
    """The index of the largest error, and what was allowed there."""
    worst = torch.where(excess.where, distance(widen(actual), widen(expected)), -1).argmax()
    index = tuple(int(i) for i in np.unravel_index(int(worst), expected.shape))
    allowed = 0.0 if excess.allowed is None else float(excess.allowed[index])
    return index, min(allowed, 1e300)  # any number, but no NaN


def describe(expected: Tensor, actual: Tensor, excess: Excess) -> tuple[str, str, str]:
    """The worst element on each side, and a sentence on the whole difference."""
    index, allowed = worst_element(expected, actual, excess)
    want, got = (_number(tensor[index]) for tensor in (expected, actual))
    limit = f"{allowed:.3g} allowed" if allowed > underflow(expected.dtype) else "must be exact"
    count = f"{int(excess.where.sum())} of {expected.numel()} elements differ"
    return (
        want,
        got,
        f"{count}; the worst is at {list(index)}: got {got}, expected {want} ({limit})",
    )


def checksum(expected: Tensor, actual: Tensor, where: Tensor) -> float:
    """It adds up logarithms, so a huge error does not drown a small one, and rounding hardly moves it."""
    at = where.flatten().nonzero().flatten()[:_PIECE]
    error = widen(actual.flatten()[at]) - widen(expected.flatten()[at])
    size = error.abs().log().nan_to_num(nan=800, posinf=900, neginf=-800) + 7 * (error.real < 0)
    weight = 1 + at.double() * _GOLDEN_RATIO % 1  # far apart for any two neighbours
    return round(float((weight * (size + 50)).sum()), 3)


def preview(tensor: Tensor, most: int = 12) -> str:
    shown = " ".join(_number(value) for value in tensor.reshape(-1)[:most])
    return f"[{shown}{' ...' if tensor.numel() > most else ''}]"


def _number(value: Tensor) -> str:
    if not is_inexact(value):
        return str(value.item())
    return f"{widen(value).item():.{16 if value.dtype.to_real() == torch.float64 else 8}g}"
