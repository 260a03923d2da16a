"""Tests, element by element, what follows from a choice that a backend's results do not reveal.

The evidence is the same field in runs that chose otherwise.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from harness.worker.oracle import values
from harness.worker.oracle.answers.answer import SAMPLES, SWEEP
from harness.worker.oracle.answers.choices import Choices
from harness.worker.oracle.arithmetic import distance, widen
from harness.worker.oracle.calls.observe import Snapshot
from harness.worker.oracle.shadow.marks import MARGIN, Mark, is_open


@dataclass(frozen=True, slots=True)
class Evidence:
    own: Snapshot
    samples: Sequence[Snapshot]  # in their order; it lacks those of runs that did not get here
    choices: Choices  # of the run that gave `own`

    def admitted(self, got: Snapshot | None) -> Snapshot:
        """`own`, with marks that pass those of the backend's values that another choice explains."""
        own, tolerance = self.own, self.own.tolerance
        if tolerance is None or own.values is None or got is None or got.values is None:
            return own
        if got.values.shape != own.values.shape:
            is_free = is_open(torch.tensor(tolerance.escaped)) and self._may_have_shape(
                got.values.shape
            )
            return (
                replace(own, tolerance=replace(tolerance, escaped=Mark.UNTESTED))
                if is_free
                else own
            )
        marks = tolerance.marks
        if got.dtype != own.dtype or marks.shape != own.values.shape or not is_open(marks).any():
            return own
        admitted, untested = self._tests(marks, got.values)
        is_ranged = self._is_complete and self.choices.is_bounded
        weakest = Mark.PLAUSIBLE if is_ranged else Mark.UNTESTED
        marks = marks.masked_fill(is_open(marks) & untested, weakest)
        marks = marks.masked_fill(is_open(tolerance.marks) & admitted, Mark.ADMITTED)
        return replace(own, tolerance=replace(tolerance, marks=marks))

    def disagreement(self, got: Snapshot | None) -> tuple[float, float]:
        """How many open elements differ from eager's: in the backend's result, and in a sample."""
        own = self.own
        if own.tolerance is None or own.values is None or not self._is_complete:
            return 0, 0
        if got is None or got.values is None or got.values.shape != own.values.shape:
            return 0, 0
        where = is_open(own.tolerance.marks)
        theirs, *others = (
            int((~_agrees(own, s.values) & where).sum()) for s in (got, *self.samples)
        )
        return theirs, sum(others) / len(others)

    @property
    def _is_complete(self) -> bool:
        same = (s for s in self.samples if (s.layout.shape, s.dtype) == self._kind)
        return sum(1 for _ in same) == SAMPLES

    @property
    def _kind(self) -> tuple[tuple[int, ...], str]:
        return self.own.layout.shape, self.own.dtype

    def _may_have_shape(self, shape: Sequence[int]) -> bool:
        """A size that no choice changes is no choice."""
        shapes = [
            s.layout.shape for s in (self.own, *self.samples) if len(s.layout.shape) == len(shape)
        ]
        sizes = map(set, zip(*shapes, strict=True))
        fits = all(len(seen) > 1 or size in seen for size, seen in zip(shape, sizes, strict=False))
        return len(self.samples) < SAMPLES or (bool(shapes) and fits)

    def _tests(self, marks: Tensor, got: Tensor) -> tuple[Tensor, Tensor]:
        """Where `got` has passed a test, and where there is none that it could fail."""
        runs = (self.own, *self.samples)
        if not self._is_complete:
            nowhere = torch.zeros_like(marks, dtype=torch.bool)
            return nowhere, ~nowhere
        assert self.own.values is not None
        among = torch.stack([_agrees(run, got) for run in runs]).any(0)
        seen = torch.stack([widen(run.values) for run in runs if run.values is not None])
        worst = torch.stack([run.tolerance.marks for run in runs if run.tolerance]).amax(0)
        few = (marks == Mark.ONE_OF_FEW) & (worst == marks) & self.choices.took_every_branch
        ranged = marks == Mark.IN_RANGE
        admitted, decided = few & among, few
        if not seen.is_complex() and _is_monotonic(seen[1 : 1 + SWEEP][:, ranged]):
            inside = (widen(got) >= seen.amin(0)) & (widen(got) <= seen.amax(0))
            admitted, decided = admitted | ranged & (among | inside), few | ranged
        rest = is_open(marks) & ~decided
        if not rest.any():
            return admitted, rest
        variation = distance(seen, seen[0].expand_as(seen)).amax(0)
        if not self.choices.is_covered:  # a value that one element took, any other may take
            variation = MARGIN * variation[rest].max().expand_as(variation)
        size = seen[0].abs().nan_to_num(0, 0)
        is_fixed = variation <= values.usual_tolerance(got.dtype, size)
        is_near = distance(widen(got), seen[0]) <= MARGIN * variation
        is_possible = (is_near | (not self.choices.is_bounded)) & ~widen(got).isnan()
        admitted |= rest & is_fixed & (among | is_near)
        return admitted, rest & ~is_fixed & (among | is_possible)


def _agrees(run: Snapshot, got: Tensor | None) -> Tensor:
    assert run.values is not None and got is not None
    return ~values.judge(run.values, got, run.tolerance).wrong


def _is_monotonic(sweep: Tensor) -> bool:
    steps = sweep.diff(dim=0).nan_to_num(0)
    return bool(((steps >= 0).all(0) | (steps <= 0).all(0)).all()) and not sweep.isnan().any()
