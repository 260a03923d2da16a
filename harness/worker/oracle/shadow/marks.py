"""How well eager determines an element, and how far another right answer may lie from it."""

import enum
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from harness.ir.tensors.layout import Layout

MARGIN = 4  # an error counts when it is this many times what eager's own rounding can explain


class Mark(enum.IntEnum):
    """Combining two elements keeps the larger mark."""

    MOVED = 0
    COMPUTED = enum.auto()  # arithmetic that needed no rounding
    ROUNDED = enum.auto()
    MAGNIFIED = enum.auto()  # it follows from an integer on which the perturbed runs disagree
    # These three follow from an open answer, and are compared with one choice of it at a time.
    ONE_OF_FEW = enum.auto()  # from one element of it, with few enough values to try them all
    IN_RANGE = enum.auto()  # from one element of it, which lies between two bounds
    MIXED = enum.auto()  # from several
    ADMITTED = enum.auto()  # the backend's value has been found among the choices
    PLAUSIBLE = enum.auto()  # it lies in the range that the choices span
    UNTESTED = enum.auto()
    BITS = enum.auto()
    NAN_SIGN = enum.auto()
    OUT_OF_RANGE = enum.auto()
    WIDE_SHIFT = enum.auto()
    OVERLAP = enum.auto()
    UNINITIALISED = enum.auto()
    UNTRACKED = enum.auto()
    SPLIT_GRADIENT = enum.auto()
    NO_BAG = enum.auto()
    ZERO_DIVISOR = enum.auto()
    UNREPEATABLE = enum.auto()


OPEN_ANSWER = "an open answer"
MAGNIFIED = "a rounding difference that a step or a cancellation magnifies"
UNDEFINED = {
    Mark.PLAUSIBLE: f"all but the range of what follows from {OPEN_ANSWER}",
    Mark.UNTESTED: f"what follows from {OPEN_ANSWER}",
    Mark.BITS: "the bits of a rounded float",
    Mark.NAN_SIGN: "the sign of a NaN",
    Mark.OUT_OF_RANGE: "a value that its integer type cannot hold",
    Mark.WIDE_SHIFT: "a shift by a negative count, or by the type's width or more",
    Mark.OVERLAP: "a write that depends on the order of overlapping elements",
    Mark.UNINITIALISED: "uninitialised memory",
    Mark.UNTRACKED: "what shares memory through an unsafe split",
    Mark.SPLIT_GRADIENT: "how a gradient is shared among elements that have one address",
    Mark.NO_BAG: "indices past the last offset of an embedding bag",
    Mark.ZERO_DIVISOR: "an integer division by zero",
    Mark.UNREPEATABLE: "a value on which two runs of eager differ",
}


def is_open(marks: Tensor) -> Tensor:
    return (marks >= Mark.ONE_OF_FEW) & (marks <= Mark.MIXED)


def worst_of(marks: Tensor) -> Mark:
    return Mark(int(marks.max())) if marks.numel() else Mark.MOVED


def mixed(mark: Mark) -> Mark:
    """The mark of what is computed from several elements, of which the worst has `mark`."""
    return Mark.MIXED if Mark.ONE_OF_FEW <= mark <= Mark.MIXED else mark


def combined(a: Tensor, b: Tensor) -> Tensor:
    larger = torch.maximum(a, b)
    return larger.masked_fill(is_open(larger) & (torch.minimum(a, b) > Mark.ROUNDED), Mark.MIXED)


def marked(mark: Mark, where: Tensor) -> Tensor:
    return where.to(torch.uint8) * mark


class Origin(NamedTuple):
    """The open answer that a storage holds, as its operator left it."""

    serial: int  # among the operator calls that may have one
    position: int  # among that call's outputs
    layout: Layout
    dtype: torch.dtype
    is_draw: bool


@dataclass(frozen=True, slots=True)
class Tolerance:
    marks: Tensor
    truth: Tensor | None = None  # the plain float64 run, unless the values are exact
    spread: Tensor | None = None  # how far the other runs lie from it
    has_nan: Tensor | None = None  # where any of the runs has a NaN
    has_finite: Tensor | None = None  # and where any has a finite value
    widest: float = 0.0  # the largest spread, if there were too few runs to trust each element's
    escaped: Mark = Mark.MOVED  # if undefined, the shape is undefined too
    is_untracked: bool = False
    family: int = 0
    origin: Origin | None = None
    draws: Tensor | None = None  # above 0, the number of the one draw that an element follows from
    is_written: bool = False  # by the case, since it was passed in
    bits_of: torch.dtype | None = None  # the integers are these floats, which the rest describes

    def split(self, size: int) -> Iterator["Tolerance"]:
        """For each run of `size` elements of the flattened tensor."""
        for start in range(0, self.marks.numel(), size):
            parts: dict[str, Any] = {
                name: part.reshape(-1)[start : start + size]
                for name in ("marks", "truth", "spread", "has_nan", "has_finite")
                if (part := getattr(self, name)) is not None and part.dim()
            }
            yield replace(self, **parts)
