"""Tests, element by element, what follows from a choice that a backend's results do not reveal.

The evidence is the same field in runs that chose otherwise.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from harness.worker.oracle import values
from harness.worker.oracle.answers.answer import ENDS, SWEEP
from harness.worker.oracle.arithmetic import distance, magnitude, widen
from harness.worker.oracle.calls.snapshots import Snapshot
from harness.worker.oracle.shadow.marks import MARGIN, Mark, is_open

_FEWEST = 3  # samples that tell anything


@dataclass(frozen=True, slots=True)
class Coverage:
    """How well the samples, together, have met the choices."""

    count: int  # of those that got through all the calls
    has_few: bool  # they take every branch, and every value of an element that has few
    has_values: bool  # and come close to every value of any other
    is_bounded: bool
    is_wide: bool  # they range widely enough to judge what follows from several choices


@dataclass(frozen=True, slots=True)
class Admission:
    """What one field of a backend's results shows."""

    snapshot: Snapshot  # eager's, with marks that pass the values which another choice explains
    steps: Tensor | None = (
        None  # for each element, the first and last step of the sweep that fit it
    )
    # How many open elements differ from eager's: in the backend's result, and in a sample.
    theirs: float = 0
    usual: float = 0


def admit(
    own: Snapshot, got: Snapshot | None, samples: Mapping[int, Snapshot], coverage: Coverage
) -> Admission:
    """`samples` are by their number. They lack the runs that did not get here."""
    if own.tolerance is None or got is None:
        return Admission(own)
    tolerance, others = own.tolerance, list(samples.values())
    if own.values is None or got.values is None or got.values.shape != own.values.shape:
        is_free = is_open(torch.tensor(tolerance.escaped)) and _may_be(own, got, others)
        return Admission(
            replace(own, tolerance=replace(tolerance, escaped=Mark.UNTESTED)) if is_free else own
        )
    marks = tolerance.marks
    if got.dtype != own.dtype or marks.shape != own.values.shape or not is_open(marks).any():
        return Admission(own)
    alike = [s for s in others if (s.layout.shape, s.dtype) == (own.layout.shape, own.dtype)]
    if len(alike) < max(coverage.count, _FEWEST):
        return Admission(_with_marks(own, marks.masked_fill(is_open(marks), Mark.UNTESTED)))
    return _Tests(own, got.values, samples, coverage).admission()


def _may_be(own: Snapshot, got: Snapshot, samples: Sequence[Snapshot]) -> bool:
    """A size or a text that no choice changes is no choice."""
    if own.values is None:
        return len(samples) < _FEWEST or any(sample.text != own.text for sample in samples)
    shape = got.layout.shape
    shapes = [s.layout.shape for s in (own, *samples) if len(s.layout.shape) == len(shape)]
    sizes = map(set, zip(*shapes, strict=True))
    fits = all(len(seen) > 1 or size in seen for size, seen in zip(shape, sizes, strict=False))
    return len(samples) < _FEWEST or (bool(shapes) and fits)


class _Tests:
    def __init__(
        self, own: Snapshot, got: Tensor, samples: Mapping[int, Snapshot], coverage: Coverage
    ) -> None:
        assert own.tolerance is not None
        self._own, self._marks, self._got, self._coverage = own, own.tolerance.marks, got, coverage
        self._samples, self._runs = samples, (own, *samples.values())
        self._steps = [number for number in samples if number < SWEEP]  # they come first
        self._agrees = torch.stack([agrees(run, got) for run in self._runs])
        self._seen = torch.stack([run.values for run in self._runs if run.values is not None])

    def admission(self) -> Admission:
        marks, among = self._marks, self._agrees.any(0)
        worst = torch.stack([run.tolerance.marks for run in self._runs if run.tolerance]).amax(0)
        few = (marks == Mark.ONE_OF_FEW) & (worst == marks) & self._coverage.has_few
        ranged = self._monotonic(marks == Mark.IN_RANGE)
        first, last = self._fitting_steps(ranged)
        admitted = (few & among) | (ranged & (among | (first <= last)))
        steps = torch.stack([first, last]).where(admitted & (first <= last), _whole_sweep(marks))
        rest = is_open(marks) & ~few & ~ranged
        if rest.any():
            passed, is_plausible = self._near(rest, among)
            weakest = Mark.PLAUSIBLE if self._coverage.is_bounded else Mark.UNTESTED
            marks, admitted = marks.masked_fill(is_plausible, weakest), admitted | passed
        where = is_open(self._marks)
        changed = [
            (~agrees(self._own, other) & where).sum() for other in self._seen[-_FEWEST + 1 :]
        ]
        theirs, usual = float((~self._agrees[0] & where).sum()), float(sum(changed)) / len(changed)
        marks = marks.masked_fill(admitted, Mark.ADMITTED)
        return Admission(_with_marks(self._own, marks), steps, theirs, usual)

    def _monotonic(self, ranged: Tensor) -> Tensor:
        """`ranged`, if each of its elements only rises or only falls along the sweep.

        Where only the ends of that were run, the other samples must lie between them.
        """
        if not ranged.any() or not {*ENDS} <= {*self._steps} or self._seen.is_complex():
            return torch.zeros_like(ranged)
        seen = widen(self._seen[:, ranged])
        sweep = seen[1 : 1 + len(self._steps)]
        steps = sweep.diff(dim=0).nan_to_num(0)
        is_monotonic = ((steps >= 0).all(0) | (steps <= 0).all(0)).all() and not sweep.isnan().any()
        is_inside = len(steps) > 1 or ((sweep.amin(0) <= seen) & (seen <= sweep.amax(0))).all()
        return ranged & is_monotonic & is_inside

    def _fitting_steps(self, ranged: Tensor) -> tuple[Tensor, Tensor]:
        """The first and the last. A `ranged` element may also lie between two."""
        fits = self._agrees[1 : 1 + len(self._steps)].clone()
        for at in range(len(fits) - 1 if ranged.any() else 0):
            ends, got = widen(self._seen[1 + at : 3 + at]), widen(self._got)
            is_between = (ends.amin(0) <= got) & (got <= ends.amax(0))
            fits[at : at + 2] |= ranged & (is_between | self._agrees[1 + at : 3 + at].any(0))
        last, first = _whole_sweep(self._marks).expand(2, *self._marks.shape).clone()
        for step, where in zip(self._steps, fits, strict=True):
            first, last = first.where(~where, first.clamp(max=step)), last.masked_fill(where, step)
        return first, last

    def _near(self, rest: Tensor, among: Tensor) -> tuple[Tensor, Tensor]:
        """Where the backend's value has passed a test, and where it only lies near the runs."""
        own, got, coverage = widen(self._seen[0]), widen(self._got), self._coverage
        variation = torch.zeros_like(magnitude(own))
        for other in self._seen[1:]:
            variation = torch.maximum(variation, distance(widen(other), own))
        if not coverage.has_values:  # a value that one element took, any other may take
            variation = MARGIN * variation[rest].max().expand_as(variation)
        if not coverage.is_wide:
            return rest & self._agrees[0], rest
        # A Python float is often no more exact than the float32 that it came from.
        dtype = torch.float32 if self._own.is_number else self._got.dtype
        is_fixed = variation <= values.usual_tolerance(dtype, magnitude(own))
        is_near = distance(got, own) <= MARGIN * variation
        is_possible = (is_near | (not coverage.is_bounded)) & ~got.isnan()
        return rest & is_fixed & (among | is_near), rest & ~is_fixed & (among | is_possible)


def _whole_sweep(like: Tensor) -> Tensor:
    return torch.tensor(ENDS, dtype=torch.int8).view(2, *[1] * like.dim())


def _with_marks(own: Snapshot, marks: Tensor) -> Snapshot:
    assert own.tolerance is not None
    return replace(own, tolerance=replace(own.tolerance, marks=marks))


def agrees(run: Snapshot, got: Tensor) -> Tensor:
    assert run.values is not None
    return ~values.judge(run.values, got, run.tolerance).wrong.where
