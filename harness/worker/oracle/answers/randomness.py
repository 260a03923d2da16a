"""Tests the single draws that a backend's results show, and finds the fields that take more calls to test."""

import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import torch

from harness.protocol.verdict import Diff, Spot
from harness.worker.oracle.answers.admission import agrees
from harness.worker.oracle.answers.answer import ENDS, SAMPLES, SWEEP
from harness.worker.oracle.answers.choices import Wanted
from harness.worker.oracle.answers.distribution import (
    FAIR_DRAWS,
    FEWEST_DRAWS,
    DrawTests,
    draws_in,
    telling_statistic,
)
from harness.worker.oracle.answers.draws import Draws
from harness.worker.oracle.answers.sampling import Rerun
from harness.worker.oracle.arithmetic import magnitude, roundoff
from harness.worker.oracle.calls.observe import Key, Observation
from harness.worker.oracle.calls.snapshots import Snapshot
from harness.worker.oracle.comparison import KINDS
from harness.worker.oracle.shadow.marks import MARGIN, Mark, is_open, worst_of

_FAIR, _FEWER_FAIR, _LOOSENED = 15, 3, 15  # runs


@dataclass(frozen=True, slots=True)
class Drawn:
    """A field that random draws leave open, and nothing else does."""

    call: int  # from 0, without the repeats
    key: Key
    spot: Spot
    spread: float  # the widest that rounding gives an element
    roundoff: float

    @property
    def name(self) -> str:
        return self.key[1]

    def relative_rounding(self, peak: float) -> float:
        return MARGIN * max(self.roundoff, self.spread / peak if peak else 0)


@dataclass(frozen=True, slots=True)
class _Field:
    call: int  # from 0
    key: Key
    own: Snapshot
    got: Snapshot

    def of(self, run: Rerun | None) -> Snapshot:
        """Eager's own, if that run does not get to the field."""
        return dict(run.calls[self.call].fields).get(self.key, self.own) if run else self.own


class Randomness:
    """`has_tested` tells whether any field had single draws to test."""

    def __init__(
        self,
        own: Rerun,
        actual: Sequence[Observation],
        rerun: Callable[[Wanted, Collection[int]], Rerun | None],
    ) -> None:
        self._own, self._rerun, self.has_tested = own, rerun, False
        self._fields = list(_open_fields(own, actual)) if Draws.subject in own.subjects else []
        self._sample = functools.cache(self._run)

    def diffs(self) -> list[Diff]:
        count = self._own.choices.draw_count
        tests = DrawTests(count, max(len(self._fields), 1))
        numbers = range(SAMPLES, SAMPLES + (_FEWER_FAIR if self._own.is_large else _FAIR))
        for field in self._fields if count >= FEWEST_DRAWS else ():
            ends, fault = [field.of(self._sample(number)) for number in ENDS], ""
            if len(draws_in(field.own)[0]):
                fair, self.has_tested = [field.of(self._sample(n)) for n in numbers], True
                fault = tests.fault(field.own, field.got, ends, fair)
            if not fault and any(self._is_extreme(field, number) for number in ENDS):
                fault = "it takes nearly all of its random draws to lie at one end of their distribution"
            if fault:
                return [_diff(field, fault, [field.of(self._sample(n)) for n in numbers])]
        return []

    def _is_extreme(self, field: _Field, end: int) -> bool:
        """Whether it is that end's result, as after a dropout that keeps nothing, and too unlikely.

        What has a chance q has at least its 16th root once 15 in 16 draws are held at that end.
        """
        if not _is_same(field.of(self._sample(end)), field.got) or _is_same(field.own, field.got):
            return False
        loosened = (field.of(self._sample(end, seed)) for seed in range(1, 1 + _LOOSENED))
        return not any(other is field.own or _is_same(other, field.got) for other in loosened)

    def drawn(self, repeats: int) -> list[Drawn]:
        """At a tie or a reshape, a backend may make the same other choice in every call."""
        own = self._own
        fields = [f for f in self._fields if f.key[0] != "storages" and not f.call % repeats]
        # At the ends of a range all draws are equal, which makes ties that no real call has.
        numbers = ENDS if own.choices.is_binary else (SWEEP, SWEEP + 1)
        others = [self._sample(number) for number in numbers] if fields else []
        if any(run and not run.choices.subjects <= own.subjects for run in others):
            return []
        kept = []
        if fields and (len(own.subjects) > 1 or own.reshapes or own.shadow.escapes.worst):
            choices = {(), tuple(range(len(own.reshapes)))}
            kept = [self._rerun(Wanted(keeps_draws=True), chosen) for chosen in choices]
        found = []
        for field in fields:
            is_defined = all(_worst(field.of(run)) <= Mark.MIXED for run in (own, *others))
            if is_defined and all(_is_settled(field, run) for run in kept):
                usual = (own, *kept, *(others if own.choices.is_binary else ()))
                spread = max(_spread(field.of(run)) for run in usual)
                assert field.own.values is not None
                dtype = torch.float32 if field.own.is_number else field.own.values.dtype
                call = field.call // repeats
                found.append(Drawn(call, field.key, field.got.spot, spread, roundoff(dtype)))
        return found

    def _run(self, number: int, loosened: int = 0) -> Rerun | None:
        """The fair and the loosened runs are many, and get no shadow memory."""
        own = self._own
        detours = own.shadow.detours if number >= SAMPLES or loosened or own.is_large else None
        wanted = replace(own.choices.sampling(number), loosened=loosened, detours=detours)
        run = self._rerun(wanted, ())
        return run and own.lend(run)


def _open_fields(own: Rerun, actual: Sequence[Observation]) -> Iterator[_Field]:
    for at, (ours, theirs) in enumerate(zip(own.calls, actual, strict=False)):
        results = dict(theirs.fields)
        for key, snapshot in ours.fields:
            is_numeric = key in results and snapshot.values is not None
            if is_numeric and snapshot.tolerance and is_open(snapshot.tolerance.marks).any():
                yield _Field(at, key, snapshot, results[key])


def _worst(snapshot: Snapshot) -> Mark:
    return worst_of(snapshot.tolerance.marks) if snapshot.tolerance else Mark.MOVED


def _spread(snapshot: Snapshot) -> float:
    spread = snapshot.tolerance.spread if snapshot.tolerance else None
    return float(magnitude(spread).max()) if spread is not None and spread.numel() else 0.0


def _is_same(run: Snapshot, got: Snapshot) -> bool:
    is_alike = (run.layout.shape, run.dtype) == (got.layout.shape, got.dtype)
    return is_alike and got.values is not None and bool(agrees(run, got.values).all())


def _is_settled(field: _Field, kept: Rerun | None) -> bool:
    """Whether a run with eager's draws leaves nothing open in it, and has eager's values."""
    if kept is None:
        return False
    run = field.of(kept)
    is_closed = _worst(run) <= Mark.MAGNIFIED or not (kept.choices.subjects or kept.branches)
    return is_closed and _is_same(run, field.own)


def _diff(field: _Field, fault: str, fair: Sequence[Snapshot]) -> Diff:
    got, kind = field.got, KINDS[field.key[0]]
    tensors = [run.values for run in (got, *fair) if run.values is not None]
    which, allowed = telling_statistic(tensors[0], tensors[1:])
    diff = Diff(kind, got.name, FAIR_DRAWS, "others", field.call + 1, fault, spots=(got.spot,))
    return replace(diff, element=(which,), allowed=allowed)
