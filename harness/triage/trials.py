"""The interestingness test: does this case still show that failure? It runs cases to find out."""

import copy
import enum
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import TypeVar

from harness.ir.case import Case, GeneratedCase
from harness.ir.tensors.layout import Placed
from harness.protocol.error_text import gist
from harness.protocol.requests import AsIf, Compare, RunEager
from harness.protocol.verdict import Diff, Kind, Status, Verdict
from harness.runner.pool import Isolation, Pool
from harness.store.finding import diff_showing, symptom_of

C = TypeVar("C", bound=Case)
_MOST_REMEMBERED = 8000
_BATCH = 3  # tracing this many cases costs about as much as one call of the C++ compiler


class Trials:
    """Runs cases, and remembers their verdicts."""

    def __init__(self, pool: Pool, *, batch: bool = False) -> None:
        self.pool, self._batch = pool, batch
        self.width = pool.jobs  # cases that are tried at once
        self._before_each: Callable[[], None] = lambda: None
        self._outputs: dict[GeneratedCase, tuple[Placed, ...]] = {}
        self._verdicts: dict[tuple[object, ...], Verdict] = {}

    def limited(self, before_each: Callable[[], None], width: int = 0) -> "Trials":
        """With the same memory. `before_each` may raise, to stop a trial from running."""
        twin = copy.copy(self)
        twin._before_each, twin.width = before_each, width or self.width
        return twin

    def test_for(self, backend: str, diff: Diff) -> "SymptomTest":
        return SymptomTest(self, backend, symptom_of(diff), _gist(diff))

    def remember(self, verdict: Verdict, *intervention: object) -> None:
        if len(self._verdicts) > _MOST_REMEMBERED:  # the older half goes
            self._verdicts = dict(list(self._verdicts.items())[_MOST_REMEMBERED // 2 :])
        self._verdicts[(verdict.case_id, verdict.backend, *intervention)] = verdict

    def alone(self, case: Case, backend: str) -> Verdict:
        """In a process of its own, whatever earlier trials said."""
        verdict = self.pool.ask_again(Compare(case, backend), "fresh")
        self.remember(verdict)
        return verdict

    def verdict(self, request: Compare, isolation: Isolation = "clean") -> Verdict:
        is_plain = not request.as_if and request.without is None
        intervention = () if is_plain else (request.as_if, request.without)
        known = self._verdicts.get((request.case.id, request.backend, *intervention))
        cut_short = known and known.reference_raised and known.status == Status.SKIPPED
        if known and isolation != "fresh" and (request.needs_result or not cut_short):
            return known
        self._before_each()
        batched = self._batch and isolation != "fresh"
        verdict = self.pool.ask_again(replace(request, batched=batched), isolation)
        self.remember(verdict, *intervention)
        return verdict

    def as_if(self, case: Case, backend: str, as_if: AsIf) -> Verdict:
        return self.verdict(Compare(case, backend, as_if=as_if))

    def batches(self, backend: str) -> bool:
        return self._batch and self.pool.availability(backend).batches

    def outputs(self, case: GeneratedCase, backend: str) -> tuple[Placed, ...]:
        """What eager returns from the first call; empty if it raises."""
        if case not in self._outputs:
            self._outputs[case] = self.pool.ask_again(RunEager(case, backend), "any").outputs
        return self._outputs[case]


class Shows(enum.Enum):
    YES = enum.auto()
    NO = enum.auto()
    UNRESOLVED = enum.auto()  # it was skipped, or the edit broke it, so it says nothing


@dataclass(frozen=True, slots=True)
class SymptomTest:
    trials: Trials
    backend: str
    symptom: Kind
    message: str = ""  # of an error, so that reduction cannot drift to another one
    isolation: Isolation = "any"
    is_ours: Callable[[Case], bool] | None = None  # if not, the symptom is that of another bug

    def on(self, backend: str) -> "SymptomTest":
        """The same symptom on another backend, which may word an error differently."""
        return replace(self, backend=backend, message="")

    def __call__(self, case: Case, /) -> bool:
        return self.shows(case) is Shows.YES

    def is_gone(self, case: Case) -> bool:
        return self.shows(case) is Shows.NO

    def shows(self, case: Case) -> Shows:
        shown = self.judge(self.verdict(case))
        is_another = shown is Shows.YES and self.is_ours and not self.is_ours(case)
        return Shows.NO if is_another else shown

    def is_imitated(self, case: Case, as_if: AsIf) -> bool:
        """Whether the symptom goes when eager does to `case` what `as_if` says."""
        verdict = self.trials.as_if(case, self.backend, as_if)
        if self.symptom == Kind.ERROR:  # both must raise
            return verdict.status == Status.MATCH
        return self.judge(verdict) is Shows.NO

    def switched(self, case: Case, off: Sequence[str] = ()) -> Verdict:
        """With those parts of the compiler off. It lists the parts that the case has met."""
        return self.trials.verdict(Compare(case, self.backend, without=tuple(off)), self.isolation)

    def verdict(self, case: Case) -> Verdict:
        request = Compare(case, self.backend, needs_result=self.symptom != Kind.MISSING_ERROR)
        return self.trials.verdict(request, self.isolation)

    def diff(self, case: Case) -> Diff | None:
        return diff_showing(self.verdict(case), self.symptom)

    def judge(self, verdict: Verdict) -> Shows:
        if diff := diff_showing(verdict, self.symptom):
            return Shows.YES if self.message in ("", _gist(diff)) else Shows.UNRESOLVED
        broke_eager = verdict.reference_raised and self.symptom != Kind.MISSING_ERROR
        hidden = any(diff.kind in (Kind.ERROR, Kind.CRASH, Kind.TIMEOUT) for diff in verdict.diffs)
        if broke_eager or hidden or not verdict.executed:
            return Shows.UNRESOLVED
        return Shows.NO

    def first(self, cases: Iterable[C]) -> C | None:
        """Tries a few at once. The answer does not depend on how many."""
        remaining = iter(cases)
        while window := list(islice(remaining, self._width)):
            shown = dict(self.trials.pool.each(lambda c: (c, self(c)), window, len(window)))
            if found := next((case for case in window if shown[case]), None):
                return found
        return None

    def prefetch(self, cases: Iterable[Case]) -> None:
        """Runs trials that may be wanted in batches, where that is cheaper than one by one."""
        if self._batches and self._width > self.trials.width:
            list(self.trials.pool.each(self.verdict, dict.fromkeys(cases), self.trials.pool.width))

    def outputs(self, case: GeneratedCase) -> Sequence[Placed]:
        return self.trials.outputs(case, self.backend)

    @property
    def _width(self) -> int:
        """Trials that may not be needed are worth it only to fill a batch that others do not."""
        room = _BATCH * self.trials.pool.jobs - self.trials.pool.busy if self._batches else 0
        return min(max(self.trials.width, room), 8)

    @property
    def _batches(self) -> bool:
        return self.isolation != "fresh" and self.trials.batches(self.backend)


def _gist(diff: Diff) -> str:
    return gist(diff.actual) if diff.kind == Kind.ERROR else ""
