"""Triage's one question: does this case still show that failure?"""

import enum
import math
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice

from harness.ir.case import Case, GeneratedCase
from harness.ir.traits import Placed
from harness.protocol.messages import Job
from harness.protocol.verdict import Diff, Kind, Status, Verdict
from harness.runner.pool import Isolation, Pool
from harness.store.finding import diff_showing, symptom_of

_MOST_REMEMBERED = 20_000
_BATCH = 4  # tracing this many cases costs about as much as one call of the C++ compiler


class OutOfTimeError(Exception):
    """Triage has used its budget."""


class Outcome(enum.Enum):
    SHOWS = enum.auto()
    CLEAN = enum.auto()
    INVALID = enum.auto()  # the edit broke the case, so it says nothing about the bug


@dataclass(frozen=True, slots=True)
class Target:
    """A failure to hold fixed."""

    backend: str
    symptom: Kind
    message: str = ""  # of an error, so that shrinking cannot drift to another one
    isolation: Isolation = "any"

    @classmethod
    def of(cls, backend: str, diff: Diff) -> "Target":
        return cls(backend, symptom_of(diff), _gist(diff))

    def on(self, backend: str) -> "Target":
        """The same symptom on another backend, which may word an error differently."""
        return replace(self, backend=backend, message="")

    def judge(self, verdict: Verdict) -> Outcome:
        if diff := diff_showing(verdict, self.symptom):
            return Outcome.SHOWS if self.message in ("", _gist(diff)) else Outcome.INVALID
        broke_eager = verdict.reference_raised and self.symptom != Kind.MISSING_ERROR
        hidden = any(diff.kind in (Kind.ERROR, Kind.CRASH, Kind.TIMEOUT) for diff in verdict.diffs)
        if broke_eager or hidden or verdict.status == Status.HARNESS_ERROR:
            return Outcome.INVALID
        return Outcome.CLEAN


def _gist(diff: Diff) -> str:
    """An error's type and words, without the sizes, types and names that shrinking changes."""
    if diff.kind != Kind.ERROR:
        return ""
    kind, _, text = diff.actual.partition(":")
    words = re.split(r"[\[({<'\"`:]", text)[0].split()
    return " ".join([kind, *(word for word in words[:6] if word.isalpha() and word.islower())])


class Probe:
    """Runs trials, and remembers them."""

    def __init__(self, pool: Pool, *, batch: bool = False) -> None:
        self.pool, self._batch = pool, batch
        self.deadline = math.inf  # on the monotonic clock
        self.lookahead = pool.jobs  # edits that are tried at once
        self._outputs: dict[GeneratedCase, tuple[Placed, ...]] = {}
        self._verdicts: dict[tuple[str, str], Verdict] = {}

    def remember(self, verdict: Verdict) -> None:
        if len(self._verdicts) > _MOST_REMEMBERED:
            self._verdicts = {}
        self._verdicts[verdict.case_id, verdict.backend] = verdict

    def alone(self, case: Case, backend: str) -> Verdict:
        """In a process of its own, whatever earlier trials said."""
        verdict = self.pool.verdict(Job(case, backend), "fresh")
        self.remember(verdict)
        return verdict

    def verdict(self, case: Case, target: Target) -> Verdict:
        known = self._verdicts.get((case.id, target.backend))
        wants_error = target.symptom == Kind.MISSING_ERROR
        cut_short = known and known.reference_raised and known.status == Status.SKIPPED
        if known and target.isolation != "fresh" and not (wants_error and cut_short):
            return known
        self.require_time()
        job = Job(case, target.backend, needs_result=not wants_error)
        verdict = self.pool.verdict(job, target.isolation)
        self.remember(verdict)
        return verdict

    def outcome(self, case: Case, target: Target) -> Outcome:
        return target.judge(self.verdict(case, target))

    def shows(self, case: Case, target: Target) -> bool:
        return self.outcome(case, target) is Outcome.SHOWS

    def first_showing(self, cases: Iterable[GeneratedCase], target: Target) -> GeneratedCase | None:
        """Tries a few at once. The answer does not depend on how many."""
        remaining = iter(cases)
        width = min(self.lookahead, 8) * (_BATCH if self._batches(target) else 1)
        while window := list(islice(remaining, width)):
            self.foresee(window, target)
            shown = dict(self.pool.each(lambda case: (case, self.shows(case, target)), window))
            if found := next((case for case in window if shown[case]), None):
                return found
        return None

    def foresee(self, cases: Iterable[GeneratedCase], target: Target) -> None:
        """Runs trials that may be wanted in batches, where that is cheaper than one by one."""
        if not self._batches(target):
            return
        self.require_time()
        unseen = {
            case.id: case for case in cases if (case.id, target.backend) not in self._verdicts
        }
        jobs = [Job(case, target.backend, needs_result=True) for case in unseen.values()]
        count = max(1, min(self.lookahead, len(jobs) // _BATCH))
        for seen in self.pool.each(self.pool.screen, (jobs[at::count] for at in range(count))):
            for verdict in seen.values():
                self.remember(verdict)

    def _batches(self, target: Target) -> bool:
        survivable = target.symptom not in (Kind.CRASH, Kind.TIMEOUT, Kind.MISSING_ERROR)
        allowed = self._batch and survivable and target.isolation == "any"
        return allowed and self.pool.availability(target.backend).batches

    def describe(self, case: GeneratedCase, backend: str) -> tuple[Placed, ...]:
        """What eager returns from the first call; empty if it raises."""
        if case not in self._outputs:
            job = Job(case, backend, details=True, stop_after="reference")
            self._outputs[case] = self.pool.verdict(job, "any").outputs
        return self._outputs[case]

    def require_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise OutOfTimeError
