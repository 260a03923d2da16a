"""Runs eager with other choices, and finds what they explain of a backend's results."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from harness.protocol.verdict import Diff
from harness.worker.oracle.answers.admission import Admission, Coverage, admit
from harness.worker.oracle.answers.answer import SAMPLES, SWEEP
from harness.worker.oracle.answers.choices import Choices, Wanted
from harness.worker.oracle.answers.distribution import (
    FAIR_DRAWS,
    FEWEST_DRAWS,
    DrawTests,
    draws_in,
    telling_statistic,
)
from harness.worker.oracle.calls.observe import Key, Observation
from harness.worker.oracle.calls.snapshots import Snapshot
from harness.worker.oracle.comparison import KINDS
from harness.worker.oracle.shadow.marks import Mark
from harness.worker.oracle.shadow.memory import Shadow
from harness.worker.oracle.shadow.tolerances import borrowed

_MOST_WORK = 4_000_000  # of a run whose samples each get shadow memory
_ENDS = (0, SWEEP - 1)
_FEWEST_FREE = 2
_FAIR, _FEWER_FAIR = 15, 3


@dataclass(frozen=True, slots=True)
class Rerun:
    """Eager again, under the shadow run."""

    calls: Sequence[Observation]
    shadow: Shadow
    choices: Choices
    reshapes: Sequence[str]  # the label of each that it met

    @property
    def is_large(self) -> bool:
        return self.shadow.work > _MOST_WORK

    @property
    def branches(self) -> tuple[bool, ...]:
        return self.shadow.escapes.branches

    def lend(self, run: "Rerun") -> "Rerun":
        """`run`, with tolerances from this one if it has none."""
        if run.choices.wanted.detours is None:
            return run

        def with_tolerances(call: Observation, lender: Observation) -> Observation:
            known = {key: snapshot.tolerance for key, snapshot in lender.fields}
            return call.changed(lambda k, s: replace(s, tolerance=borrowed(known.get(k), s.values)))

        return replace(run, calls=list(map(with_tolerances, run.calls, self.calls)))

    @property
    def subjects(self) -> set[str]:
        """What it has left open."""
        rounding = {"a rounding difference in a branch, a shape or a number"}
        return self.choices.subjects | (rounding if self.shadow.escapes.has_rounding else set())


class Samples:
    """The runs that choose otherwise than `base` does."""

    def __init__(self, base: Rerun) -> None:
        self._base, self._choices = base, replace(base.choices)
        self._fields: dict[int, list[dict[Key, Snapshot]]] = {}  # by sample, and then by call
        self._paths = {base.branches}

    def wanted(self) -> Iterator[Wanted]:
        base, has_rounding = self._base, self._base.shadow.escapes.has_rounding
        free = max(_FEWEST_FREE, base.shadow.run_count - len(_ENDS) if has_rounding else 0)
        numbers = (*_ENDS, *range(SWEEP, SWEEP + free)) if base.is_large else range(SAMPLES)
        detours = base.shadow.detours if base.is_large else None
        for count, number in enumerate(numbers):
            followed = count if has_rounding else None
            yield replace(
                base.choices.wanted, sample=number, followed_run=followed, detours=detours
            )

    def add(self, run: Rerun) -> None:
        assert run.choices.wanted.sample is not None
        self._fields[run.choices.wanted.sample] = [dict(call.fields) for call in run.calls]
        self._choices.is_bounded &= run.choices.is_bounded
        self._paths.add(run.branches)

    def admissions(
        self, calls: Sequence[Observation], actual: Sequence[Observation]
    ) -> list[dict[Key, Admission]]:
        """For each field of `calls`, which are those of the base run."""
        coverage, found = self._coverage(), []
        for at, (call, got) in enumerate(zip(calls, actual, strict=False)):
            results, tested = dict(got.fields), {}
            for key, own in call.fields:
                others = {n: run[at][key] for n, run in self._fields.items() if key in run[at]}
                tested[key] = admit(own, results.get(key), others, coverage)
            found.append(tested)
        return found

    def _coverage(self) -> Coverage:
        choices, taken = self._choices, self._fields.keys()
        has_sweep = taken >= set(range(SWEEP))
        has_few = has_sweep or (choices.is_binary and taken >= set(_ENDS))
        has_escaped = self._base.shadow.escapes.worst >= Mark.ONE_OF_FEW
        return Coverage(
            len(taken),
            has_few and _is_whole_tree(self._paths),
            has_sweep and choices.is_covered and not has_escaped,
            choices.is_bounded,
            is_wide=choices.wanted.narrowed is None
            and not (choices.needs_runs and self._base.is_large),
        )


def _is_whole_tree(paths: set[tuple[bool, ...]]) -> bool:
    starts = {path[: at + 1] for path in paths for at in range(len(path))}
    return all((*start[:-1], not start[-1]) in starts for start in starts)


def narrowed(admissions: Sequence[Mapping[Key, Admission]], draw_count: int) -> Tensor | None:
    """What is known of each draw, from the first element that shows anything of it."""
    whole = torch.tensor(_ENDS, dtype=torch.int8).view(2, 1)
    known = whole.repeat(1, draw_count + 1)
    for found in (found for call in admissions for found in call.values()):
        draws = found.snapshot.tolerance.draws if found.snapshot.tolerance else None
        if found.steps is not None and draws is not None:
            numbers, steps = draws.flatten(), found.steps.reshape(2, -1)
            tells = (numbers > 0) & (steps != whole).any(0) & (known[:, numbers] == whole).all(0)
            places = torch.arange(len(numbers))[tells]
            first = torch.full((draw_count + 1,), len(numbers))
            first.scatter_reduce_(0, numbers[tells], places, "amin")
            known[:, first < len(numbers)] = steps[:, first[first < len(numbers)]]
    return known if (known != whole).any() else None


def draw_diffs(
    own: Rerun, actual: Sequence[Observation], rerun: Callable[[Wanted], Rerun | None]
) -> list[Diff] | None:
    """The first field whose draws are not random as eager's are. None if there is no such test."""
    fields = [
        (at, key, snapshot)
        for at, call in enumerate(own.calls[: len(actual)])
        for key, snapshot in call.fields
        if key in dict(actual[at].fields) and len(draws_in(snapshot)[0])
    ]
    if not fields or own.choices.draw_count < FEWEST_DRAWS:
        return None
    fair = range(SAMPLES, SAMPLES + (_FEWER_FAIR if own.is_large else _FAIR))
    runs = []
    for number in (*_ENDS, *fair):
        if (run := rerun(Wanted(sample=number, detours=own.shadow.detours))) is None:
            return None
        calls = own.lend(run).calls
        runs.append([dict(calls[at].fields).get(key, snapshot) for at, key, snapshot in fields])
    tests = DrawTests(own.choices.draw_count, len(fields))
    for (at, key, snapshot), *others in zip(fields, *runs, strict=True):
        got = dict(actual[at].fields)[key]
        if fault := tests.fault(snapshot, got, others[:2], others[2:]):
            sides = FAIR_DRAWS, "others"
            diff = Diff(KINDS[key[0]], got.name, *sides, at + 1, fault, spots=(got.spot,))
            tensors = [s.values for s in (got, *others[2:]) if s.values is not None]
            which, allowed = telling_statistic(tensors[0], tensors[1:])
            return [replace(diff, element=(which,), allowed=allowed)]
    return []
