"""Makes ordinary cases of the extra calls that have failed."""

import itertools
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace

from harness.ir.edits.extra_calls import Change, extra_calls
from harness.protocol.verdict import Diff, Status, Verdict
from harness.store.finding import Signature
from harness.store.outcome import has_failed
from harness.store.records import Entry
from harness.store.run import Row, Run
from harness.triage.ablation import could_have
from harness.triage.intermittent import is_as_grave

_MOST_IN_A_ROUND = 12  # for each kind of change, since triage has yet to say what they show


class FailedCalls:
    """One bug can fail an extra call of every other case. Once the run has failed, few are followed."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._waiting: deque[tuple[Entry, str]] = deque()
        self._taken: Counter[Change] = Counter()
        self._found: dict[Change, set[Signature]] = defaultdict(set)
        self._seen: dict[Row, Diff | None] = {}
        self.start_round()
        for verdict in run.verdicts.values() if run.failed_calls > run.followed_calls else ():
            self.note(verdict)  # of a run that was stopped while they waited

    def start_round(self) -> None:
        self._taken.clear()
        self._has_failed = has_failed(self._run)
        for (case_id, _), names in self._run.assignments.items():
            if change := self._run.entries[case_id].extra_call:
                signatures = (self._run.findings[name].signature for name in names)
                self._found[change].update(s for s in signatures if s and (s.ops or s.traits))

    def note(self, verdict: Verdict) -> None:
        case = self._run.entries[verdict.case_id].case
        if not verdict.failed_calls:
            return
        extras = map(extra_calls(case).__getitem__, verdict.failed_calls)
        for extra, diff in itertools.zip_longest(extras, verdict.failed_diffs):
            other = extra.as_case()
            is_explained = any(could_have(found, other) for found in self._found[extra.change])
            most = _MOST_IN_A_ROUND / (4 if is_explained else 1)
            if self._taken[extra.change] < most or not self._has_failed:
                self._taken[extra.change] += 1
                self._waiting.append((Entry(other, extra_call=extra.change), verdict.backend))
                self._seen[other.id, verdict.backend] = diff and replace(
                    diff, call=len(other.calls)
                )

    def unrepeated(self, verdict: Verdict) -> Verdict | None:
        """The row as it was seen among the extra calls, if it is right as a case of its own."""
        diff = self._seen.pop((verdict.case_id, verdict.backend), None)
        if diff and verdict.executed and not is_as_grave(verdict, diff):
            return replace(verdict, status=Status.DIVERGED, diffs=(diff, *verdict.diffs))
        return None

    def before(self, tasks: Iterator[tuple[Entry, str]]) -> Iterator[tuple[Entry, str]]:
        """`tasks`, with these cases among them as soon as they come up."""
        for task in tasks:
            yield from self.waiting()
            yield task

    def waiting(self) -> Iterator[tuple[Entry, str]]:
        while self._waiting:
            yield self._waiting.popleft()
