"""A failure that does not repeat every time is a finding too. This says how often it shows.

Races and reads of stale memory look so, and so does a bug that needs the cases before it.
"""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from harness.ir.case import Case
from harness.protocol.requests import Compare
from harness.protocol.verdict import Diff, Kind, Severity, Verdict
from harness.runner.pool import Pool
from harness.store.finding import Finding
from harness.store.records import Entry
from harness.triage.deadlines import Deadline

RERUNS = 20
_LEAST_RERUNS = 3  # whatever the deadline; and for a timeout, which takes minutes, the most


@dataclass(frozen=True, slots=True)
class Rate:
    failures: int = 0
    runs: int = 0  # that executed the case

    def __add__(self, other: "Rate") -> "Rate":
        return Rate(self.failures + other.failures, self.runs + other.runs)

    def __str__(self) -> str:
        return f"{self.failures} of {self.runs}"


@dataclass(frozen=True, slots=True)
class Reruns:
    pool: Pool
    deadline: Deadline

    def of(self, case: Case, seen: Verdict, entries: Mapping[str, Entry]) -> tuple[Rate, str]:
        """How many reruns fail, and that in words. No words if all do, or if none could run."""
        assert seen.worst is not None
        alone, as_seen = self._alone(case, seen.backend, seen.worst, RERUNS), Rate()
        if alone.failures == alone.runs:
            return alone, ""
        words = f"intermittent: seen once, and then in {alone} reruns alone"
        if seen.batched or seen.earlier:
            as_seen = self._as_seen(case, seen, entries)
            places = ["with batching"] if seen.batched else []
            places += ["after the cases that its worker had run"] if seen.earlier else []
            words += f", and in {as_seen} {' and '.join(places)}"
        return alone + as_seen, words

    def with_rate(self, finding: Finding) -> Finding:
        """For one that was reduced, perhaps by luck. It gets a rate unless a few more runs all fail."""
        case, diff = finding.case, finding.diff
        if case is None or diff is None or diff.kind == Kind.TIMEOUT:
            return finding
        first = self._alone(case, finding.stage, diff, _LEAST_RERUNS)
        if first.failures == first.runs:
            return finding
        more = self._alone(case, finding.stage, diff, RERUNS - _LEAST_RERUNS)
        return replace(finding, rate=f"intermittent: it shows in {first + more} reruns alone")

    def _alone(self, case: Case, backend: str, diff: Diff, count: int) -> Rate:
        return self._rate(lambda: self.pool.ask_again(Compare(case, backend), "fresh"), diff, count)

    def _as_seen(self, case: Case, seen: Verdict, entries: Mapping[str, Entry]) -> Rate:
        """The case itself stands in for an earlier one that was no row of this run."""
        assert seen.worst is not None
        cases = [entries[name].case if name in entries else case for name in seen.earlier]
        *earlier, last = (Compare(c, seen.backend, batched=seen.batched) for c in (*cases, case))
        count = max(RERUNS // (len(earlier) + 1), 1)
        return self._rate(lambda: self.pool.ask_after(earlier, last), seen.worst, count)

    def _rate(self, rerun: Callable[[], Verdict], diff: Diff, count: int) -> Rate:
        def is_wanted(number: int) -> bool:
            return number < _LEAST_RERUNS or not (
                diff.kind == Kind.TIMEOUT or self.deadline.has_passed
            )

        numbers = itertools.takewhile(is_wanted, range(count))
        verdicts = [v for v in self.pool.each(lambda _: rerun(), numbers) if v.executed]
        return Rate(sum(is_as_grave(verdict, diff) for verdict in verdicts), len(verdicts))


def is_as_grave(verdict: Verdict, diff: Diff) -> bool:
    """Memory that is corrupted may give a crash in one run, and wrong values in the next."""
    return bool(verdict.diffs) and (
        verdict.severity != Severity.DRIFT or diff.severity == Severity.DRIFT
    )
