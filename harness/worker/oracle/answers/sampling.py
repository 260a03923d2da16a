"""Runs eager with other choices, and finds what they explain of a backend's results."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from harness.worker.oracle.answers.admission import Admission, Coverage, admit
from harness.worker.oracle.answers.answer import ENDS, SAMPLES, SWEEP
from harness.worker.oracle.answers.choices import Choices, Wanted
from harness.worker.oracle.calls.observe import Key, Observation
from harness.worker.oracle.calls.snapshots import Snapshot
from harness.worker.oracle.shadow.marks import Mark
from harness.worker.oracle.shadow.memory import Shadow
from harness.worker.oracle.shadow.tolerances import borrowed

_MOST_WORK = 4_000_000  # of a run whose samples each get shadow memory
_FEWEST_FREE = 2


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
        free = max(_FEWEST_FREE, base.shadow.run_count - len(ENDS) if has_rounding else 0)
        numbers = (*ENDS, *range(SWEEP, SWEEP + free)) if base.is_large else range(SAMPLES)
        detours = base.shadow.detours if base.is_large else None
        for count, number in enumerate(numbers):
            followed = count if has_rounding else None
            yield replace(base.choices.sampling(number), followed_run=followed, detours=detours)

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
        has_few = has_sweep or (choices.is_binary and taken >= set(ENDS))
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
    whole = torch.tensor(ENDS, dtype=torch.int8).view(2, 1)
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
