"""Finds the first field of a backend's results that is not random in the way that eager's is."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from harness.protocol.verdict import Diff
from harness.worker.oracle.answers.admission import agrees
from harness.worker.oracle.answers.answer import ENDS, SAMPLES
from harness.worker.oracle.answers.choices import Wanted
from harness.worker.oracle.answers.distribution import (
    FAIR_DRAWS,
    FEWEST_DRAWS,
    DrawTests,
    draws_in,
    telling_statistic,
)
from harness.worker.oracle.answers.sampling import Rerun
from harness.worker.oracle.calls.observe import Key, Observation
from harness.worker.oracle.calls.snapshots import Snapshot
from harness.worker.oracle.comparison import KINDS
from harness.worker.oracle.shadow.marks import is_open

_FAIR, _FEWER_FAIR, _LOOSENED = 15, 3, 15  # runs


@dataclass(frozen=True, slots=True)
class _Field:
    call: int  # from 0
    key: Key
    own: Snapshot
    got: Snapshot


class Randomness:
    """`has_tested` tells whether any field had single draws to test."""

    def __init__(
        self, own: Rerun, actual: Sequence[Observation], rerun: Callable[[Wanted], Rerun | None]
    ) -> None:
        self._own, self._rerun, self.has_tested = own, rerun, False
        self._runs: dict[tuple[int, int], Rerun | None] = {}
        self._fields = (
            list(_open_fields(own, actual)) if own.choices.draw_count >= FEWEST_DRAWS else []
        )

    def diffs(self) -> list[Diff]:
        tests = DrawTests(self._own.choices.draw_count, max(len(self._fields), 1))
        numbers = range(SAMPLES, SAMPLES + (_FEWER_FAIR if self._own.is_large else _FAIR))
        for field in self._fields:
            ends, fault = [self._sample(field, number) for number in ENDS], ""
            if len(draws_in(field.own)[0]):
                fair, self.has_tested = [self._sample(field, number) for number in numbers], True
                fault = tests.fault(field.own, field.got, ends, fair)
            if not fault and any(self._is_extreme(field, number) for number in ENDS):
                fault = "it takes nearly all of its random draws to lie at one end of their distribution"
            if fault:
                return [_diff(field, fault, [self._sample(field, number) for number in numbers])]
        return []

    def _is_extreme(self, field: _Field, end: int) -> bool:
        """Whether it is that end's result, as after a dropout that keeps nothing, and too unlikely.

        What has a chance q has at least its 16th root once 15 in 16 draws are held at that end.
        """
        if not _is_same(self._sample(field, end), field.got) or _is_same(field.own, field.got):
            return False
        loosened = (self._sample(field, end, seed) for seed in range(1, 1 + _LOOSENED))
        return not any(other is field.own or _is_same(other, field.got) for other in loosened)

    def _sample(self, field: _Field, number: int, loosened: int = 0) -> Snapshot:
        """Eager's own, if that run does not get to the field."""
        own = self._own
        if (number, loosened) not in self._runs:
            wanted = replace(
                own.choices.sampling(number), loosened=loosened, detours=own.shadow.detours
            )
            run = self._rerun(wanted)
            self._runs[number, loosened] = run and own.lend(run)
        run = self._runs[number, loosened]
        return dict(run.calls[field.call].fields).get(field.key, field.own) if run else field.own


def _open_fields(own: Rerun, actual: Sequence[Observation]) -> Iterator[_Field]:
    for at, (ours, theirs) in enumerate(zip(own.calls, actual, strict=False)):
        results = dict(theirs.fields)
        for key, snapshot in ours.fields:
            is_numeric = key in results and snapshot.values is not None
            if is_numeric and snapshot.tolerance and is_open(snapshot.tolerance.marks).any():
                yield _Field(at, key, snapshot, results[key])


def _is_same(run: Snapshot, got: Snapshot) -> bool:
    is_alike = (run.layout.shape, run.dtype) == (got.layout.shape, got.dtype)
    return is_alike and got.values is not None and bool(agrees(run, got.values).all())


def _diff(field: _Field, fault: str, fair: Sequence[Snapshot]) -> Diff:
    got, kind = field.got, KINDS[field.key[0]]
    tensors = [run.values for run in (got, *fair) if run.values is not None]
    which, allowed = telling_statistic(tensors[0], tensors[1:])
    diff = Diff(kind, got.name, FAIR_DRAWS, "others", field.call + 1, fault, spots=(got.spot,))
    return replace(diff, element=(which,), allowed=allowed)
