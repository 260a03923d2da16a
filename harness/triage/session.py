"""Triage of one run. The budget says when, the queue what, and dedup which bug; this records it."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

from harness.codec import digest
from harness.protocol.names import stages_through
from harness.protocol.verdict import Kind, Status, Verdict
from harness.runner.pool import Pool
from harness.store.finding import Finding, Signature, is_alike, symptom_of, unreduced_finding
from harness.store.journal import Journal
from harness.store.known import Known
from harness.store.records import Record
from harness.store.run import Row, Run
from harness.store.untriaged import grouped
from harness.triage.ablation import signature_of
from harness.triage.deadlines import NEVER, Deadline, OutOfTimeError, TimeBudget
from harness.triage.dedup.deduplicator import REGRESSION, Deduplicator, Failure
from harness.triage.dedup.known_findings import KnownFindings
from harness.triage.dedup.merging import merge_findings
from harness.triage.failure_queue import FailureQueue, row_of
from harness.triage.good_build import GoodBuild
from harness.triage.intermittent import Reruns
from harness.triage.investigate import left_unreduced
from harness.triage.repros import with_script, with_tried_script
from harness.triage.trials import Trials

_MOST_FINDINGS = 5  # in a row that has a new one
_FEW_ROWS = 4000  # in a short run, triage is likely to ask about a match again
_MOST_AT_ONCE = 8  # reductions; their trials share builds


@dataclass(frozen=True, slots=True)
class _Attempt:
    failure: Failure
    cost: float
    finding: Finding | None = None  # None: it has stopped failing
    is_finished: bool = True


class Baseline(Protocol):
    run: Run
    matched: set[Row]
    untriaged: dict[Row, Finding]


class Triage:
    def __init__(
        self,
        pool: Pool,
        journal: Journal,
        known: Known,
        budget: TimeBudget,
        tell: Callable[[str], None] = lambda _: None,
        *,
        baseline: Baseline | None = None,
        good: GoodBuild | None = None,
        scripts: bool = True,
    ) -> None:
        """Without `scripts`, known findings get none."""
        self._pool, self._journal, self._run = pool, journal, journal.run
        self._budget, self._tell = budget, tell
        self._options = options = journal.run.header.options
        self._trials = Trials(pool, batch=options.workers.batch)
        self.known = KnownFindings(self._trials, known, self._record, scripts=scripts)
        self._carried = baseline.untriaged if baseline else {}
        before = baseline.run.verdicts if baseline else dict[Row, Verdict]()
        self._dedup = Deduplicator(
            self._trials,
            self.known,
            lambda: [*self._run.findings.values()],
            good,
            options.findings.fail_on_drift,
            {row: before[row] for row in self._carried if row in before},
        )
        self._queue = FailureQueue(
            by_share=budget.is_limited,
            regressed=baseline.matched if baseline else (),
            carried=self._carried,
        )
        self._intermittent: dict[Row, Failure] = {}  # they get their findings at the end
        self._to_confirm = 0  # rows, if the run were to end now

    def is_behind(self) -> bool:
        """Whether more than drift is waiting to be reduced."""
        findings = self._options.findings
        return findings.triage and self._queue.holds_serious(newly_found=not findings.against)

    def signatures(self) -> list[Signature]:
        return [signature_of(finding) for finding in self._dedup.findings()]

    def note(self, row: Verdict) -> None:
        """Called with each verdict of the run as it arrives."""
        if row.status == Status.MATCH:
            self.known.note_match(self._run.entries[row.case_id].case, row)
        if row.diffs or (row.executed and len(self._run.verdicts) < _FEW_ROWS):
            self._trials.remember(row)

    def deduplicate(
        self, chosen: Callable[[Verdict], bool] = lambda _: True, deadline: Deadline = NEVER
    ) -> None:
        """Confirms the new divergent rows, and assigns those of the findings that we have.

        After `deadline` it no longer shortens a case for that.
        """
        in_time = replace(self._dedup, trials=self._trials.limited(deadline.require, 1))

        def examined(row: Verdict) -> Failure:
            case = self._run.entries[row.case_id].case
            failure = Failure(row, ((case, row),))
            with self._noting_faults(row), contextlib.suppress(OutOfTimeError):
                failure = self._dedup.examine(case, row)
                failure = in_time.explained_in_part(failure)
            return failure

        is_open = {*self._intermittent, *map(row_of, self._queue.all())}
        rows = [v for v in self._run.unassigned if (v.case_id, v.backend) not in is_open]
        for failure in self._pool.each(examined, filter(chosen, rows), self._pool.width):
            self._update(failure)

    def reduce(self, starting: Deadline, finishing: Deadline) -> None:
        """Reduces what is unexplained. Nothing starts after the first deadline."""
        # No ablation explains a case file, so those need not wait for each other.
        files = [failure for failure in self._queue.all() if failure.is_opaque]
        trials = self._trials.limited(finishing.require, 1 if len(files) > 1 else 0)
        for attempt in self._pool.each(lambda failure: self._attempt(failure, trials), files):
            self._conclude(attempt)
        # One at a time, a run without a budget is the same every time.
        width = min(self._pool.width, _MOST_AT_ONCE) if self._budget.is_limited else 1
        while self._queue and not (starting.has_passed or self._spare(finishing).has_passed):
            self._to_confirm = len(self._unconfirmed())
            turns = self._turns(starting, finishing)
            attempts = self._pool.each(lambda turn: self._attempt(*turn), turns, width)
            if (first := next(attempts, None)) is None:  # what is left has to wait
                break
            for attempt in itertools.chain([first], attempts):
                self._conclude(attempt)
        self._merge(finishing)
        reruns = Reruns(self._pool, finishing)
        for finding in self._pool.each(
            lambda f: reruns.with_rate(with_tried_script(self._pool, f)), self._unwritten()
        ):
            self._record(finding)

    def replay_known(self, deadline: Deadline) -> None:
        """Finds the entries that are fixed, among those that this run's backends could meet."""
        running = [name for name, found in self._run.backends.items() if not found.missing]
        names = self.known.entries_at({s for name in running for s in stages_through(name)})
        in_time = itertools.takewhile(lambda _: not deadline.has_passed, names)
        list(self._pool.each(self.known.replay, in_time, self._pool.width))

    def finish(self) -> None:
        self.close_open_rows()
        for hint in sorted(set(self._hints())):
            self._journal.add(Record(hint=hint))

    def close_open_rows(self) -> None:
        """Every row that is still open gets a finding that says that it was not reduced."""
        self._close_carried()
        self._confirm()
        for failure in self._queue.all():
            if failure.is_opaque:
                self._leave(failure, left_unreduced(*failure.unexplained[0]))
        fresh = self._queue.all()
        for alike in _by_standing(fresh):
            for at, finding in grouped(failure.unexplained[0] for failure in alike):
                self._leave(alike[at], finding)
        self._close_intermittent()

    def note_intermittent(self, row: Verdict) -> None:
        """For a row that somebody else has run again, and found right."""
        self._close(Failure(row, intermittent=((self._run.entries[row.case_id].case, row),)))

    def _close_intermittent(self) -> None:
        """They are grouped as unreduced rows are, and the case that stands for each group is rerun."""
        reruns = Reruns(self._pool, self._budget.for_triage())
        failures = [self._intermittent.pop(row) for row in sorted(self._intermittent)]
        own = [failure for failure in failures if not _is_edited(failure)]
        for alike in (*_by_standing(own), *_by_standing([*filter(_is_edited, failures)])):
            found: dict[str, Finding | None] = {}
            for at, group in grouped(failure.intermittent[0] for failure in alike):
                failure, row, is_first = alike[at], alike[at].row, group.id not in found
                if is_first:  # then this row stands for the group
                    found[group.id] = self._rerun(failure, reruns)
                if (finding := found[group.id]) and finding.rate:
                    notes = (*row.notes, finding.rate) if is_first else row.notes
                    flaky = replace(row, status=Status.FLAKY, notes=notes)
                    self._journal.add(Record(verdict=flaky))
                names = (*failure.findings, *([finding.id] if finding else []))
                self._journal.assign(row_of(failure), names, by_ablation=False)

    def _rerun(self, failure: Failure, reruns: Reruns) -> Finding | None:
        """None for a timeout that never repeats, since a busy machine gives those.

        Likewise for a case that triage has made, since its trials share workers that have failed.
        """
        case, seen = failure.intermittent[0]
        self._tell(f"running {seen.case} again on {seen.backend}, where it did not repeat")
        count, rate = reruns.of(case, seen, self._run.entries)
        if not count.runs:
            fault = f"{seen.case} could not be run again on {seen.backend}"
            self._journal.add(Record(fault=fault))
        elif not count.failures and (seen.kinds == Kind.TIMEOUT or _is_edited(failure)):
            return None
        finding = self._named(replace(left_unreduced(case, seen), rate=rate), failure)
        if self._is_missing(finding):
            self._record(with_script(self._pool, finding))
        return finding

    def _close_carried(self) -> None:
        """What the baseline left unreduced too keeps the finding that it had there."""
        waiting = (unreduced_finding(*f.unexplained[0]) for f in self._queue.all())
        samples = {(f.case.id, symptom_of(f.diff)) for f in waiting if f.case and f.diff}
        for failure in self._queue.all():
            verdict, old = failure.unexplained[0][1], self._carried.get(row_of(failure))
            # An id goes with its own case. Once that is reduced or fixed, the rest get another.
            stays = old and old.case and old.diff and (old.case.id, symptom_of(old.diff)) in samples
            if old and stays and is_alike(old, verdict) and failure.standing != REGRESSION:
                if old.lasting_id not in self._run.findings:
                    self._record(replace(old, id=old.lasting_id, state="known"))
                self._close(failure, old.lasting_id)

    def _confirm(self) -> None:
        """No finding rests on a batch alone, so the row that stands for each runs again."""
        while failures := self._unconfirmed():
            for failure in self._pool.each(self._dedup.confirmed, failures):
                self._update(failure)

    def _unconfirmed(self) -> list[Failure]:
        failures = self._queue.all()
        chosen = {
            (finding.case, finding.stage)
            for alike in _by_standing([f for f in failures if not f.is_opaque])
            for _, finding in grouped(failure.unexplained[0] for failure in alike)
        }
        return [
            failure
            for failure in failures
            for case, verdict in failure.unexplained[:1]
            if verdict.batched and (failure.is_opaque or (case, verdict.backend) in chosen)
        ]

    def _hints(self) -> Iterator[str]:
        good, rows = self._dedup.good, self._run.rows_by_finding()
        for backend, why in good.obstacles.items() if good else ():
            yield f"The good build could not run some rows of {backend}, so only known findings excuse those: {why}."
        failing = filter(self._run.fails, self._run.listed_findings())
        for finding in (f for f in failing if f.standing != REGRESSION):
            yield from self.known.out_of_range(finding)
            for row in rows[finding.id]:
                case, verdict = self._run.entries[row[0]].case, self._run.verdicts[row]
                yield from self.known.near_misses(case, verdict)

    def _leave(self, failure: Failure, finding: Finding) -> None:
        is_carried = any(finding.id == other.lasting_id for other in self._carried.values())
        if not (is_carried and finding.id in self._run.findings) or failure.standing == REGRESSION:
            finding = self._named(finding, failure)
            if self._is_missing(finding):
                self._record(with_script(self._pool, finding))
        self._close(failure, finding.id)

    def _turns(self, starting: Deadline, finishing: Deadline) -> Iterator[tuple[Failure, Trials]]:
        while not (starting.has_passed or (deadline := self._spare(finishing)).has_passed):
            sharing = self._queue.group_count if self._budget.is_limited else 1
            failure = self._queue.start(with_drift=self._budget.has_time_for_drift)
            if failure is None:
                return
            row = failure.row
            self._tell(f"reducing {row.case_id} on {row.backend}; {len(self._queue)} rows to go")
            yield (
                failure,
                self._trials.limited(deadline.require, max(1, self._pool.jobs // sharing)),
            )

    def _spare(self, finishing: Deadline) -> Deadline:
        scripts = len(self._unwritten()) + self._to_confirm / 2
        return self._budget.before_scripts(finishing, scripts / self._pool.jobs)

    def _unwritten(self) -> list[Finding]:
        findings = list(self._run.findings.values())
        return [f for f in findings if f.state == "new" and not (f.script or f.duplicate_of)]

    def _attempt(self, failure: Failure, trials: Trials) -> _Attempt:
        began = self._budget.used
        finding: Finding | None = left_unreduced(*failure.unexplained[0])
        is_finished = True
        try:
            with self._noting_faults(failure.row):
                finding = replace(self._dedup, trials=trials).identified(failure)
        except OutOfTimeError:
            finding, is_finished = None, False
        # Counting turns, and not seconds, keeps a run without a budget the same every time.
        cost = self._budget.used - began if self._budget.is_limited else 1
        return _Attempt(failure, cost, finding, is_finished)

    @contextlib.contextmanager
    def _noting_faults(self, row: Verdict) -> Iterator[None]:
        """A fault of ours in one row gives exit status 3, and is not worth the rest of the run."""
        try:
            yield
        except (ValueError, LookupError, AssertionError) as error:
            self._journal.add(Record(fault=f"{row.case_id} on {row.backend}: {error!r:.200}"))

    def _conclude(self, attempt: _Attempt) -> None:
        """It has no deadline, because the reduction is paid for."""
        self._queue.finish(attempt.failure, attempt.cost)
        failure, finding = attempt.failure, attempt.finding
        if finding and finding.state == "new":
            finding = self._named(finding, failure)
            if self._is_missing(finding):
                self._record(finding)
        if finding and finding.ablation:
            explain = functools.partial(self._dedup.explained, among=finding)
            for other in list(self._pool.each(explain, self._queue.all(), self._pool.width)):
                self._update(other)
        if not attempt.is_finished or (left := self._queue.discard(failure)) is None:
            return
        if left != failure:
            self._queue.put(left)
        elif finding is None:
            intermittent = (*left.intermittent, left.unexplained[0])
            self._update(replace(left, unexplained=left.unexplained[1:], intermittent=intermittent))
        elif finding.state == "new" and not self._is_worth_following(left, finding):
            self._close(left, finding.id)
        else:  # only reduction has tied the two, and the rest of the row may hold another bug
            found = self._dedup.evidence_for(finding, left.unexplained[0][1])
            rest = self._dedup.without(replace(left, by_ablation=False), found)
            self._update(self._dedup.explained(rest))

    def _is_worth_following(self, failure: Failure, finding: Finding) -> bool:
        is_first = finding.id not in failure.findings and len(failure.findings) < _MOST_FINDINGS
        return is_first and bool(finding.ablation) and not failure.is_opaque

    def _merge(self, deadline: Deadline) -> None:
        """Each cause keeps one finding, whatever the order in which they were reduced."""
        dedup = replace(self._dedup, trials=self._trials.limited(deadline.require))
        with contextlib.suppress(OutOfTimeError):
            merge_findings(dedup, self._journal)

    def _named(self, finding: Finding, failure: Failure) -> Finding:
        """A known finding that has not explained it cannot share its id, nor can one of another standing."""

        def is_taken(name: str) -> bool:
            old = self._run.findings.get(name)
            if old and old.state == "new":
                return old.standing != failure.standing
            return self.known.holds(name, finding.stage)

        name = finding.id
        while is_taken(name):
            name = digest(name)[:8]
        return replace(finding, id=name, standing=failure.standing)

    def _is_missing(self, finding: Finding) -> bool:
        """If an entry's stored case is fixed, its bug may still not be."""
        old = self._run.findings.get(finding.id)
        return old is None or old.state != "new"

    def _record(self, finding: Finding) -> None:
        self._journal.add(Record(finding=finding))

    def _update(self, failure: Failure) -> None:
        if failure.unexplained:
            self._queue.put(failure)
        else:
            self._close(failure)

    def _close(self, failure: Failure, *names: str) -> None:
        self._queue.discard(failure)
        findings = (*failure.findings, *names)
        if failure.intermittent:
            self._intermittent[row_of(failure)] = replace(failure, findings=findings)
            return
        by_ablation = failure.by_ablation and not failure.unexplained
        self._journal.assign(row_of(failure), findings, by_ablation=by_ablation)


def _is_edited(failure: Failure) -> bool:
    """Whether what did not repeat is a case that triage has made of the row's."""
    return failure.intermittent[0][0].id != failure.row.case_id


def _by_standing(failures: list[Failure]) -> Iterator[list[Failure]]:
    for standing in sorted({failure.standing for failure in failures}):
        yield [failure for failure in failures if failure.standing == standing]
