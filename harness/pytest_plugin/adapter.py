"""A test's outcome, from the scheduler and the triage of any run. It reduces nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from harness.campaign.budget import Budget
from harness.campaign.conformance import shortfall
from harness.campaign.plan import good_build, open_pool, required_cases
from harness.campaign.scheduler import Scheduler
from harness.protocol.names import stages_through
from harness.protocol.verdict import Status, Verdict
from harness.report.failure import failure_text
from harness.store.finding import Finding
from harness.store.folder import new_run
from harness.store.journal import Journal
from harness.store.known import known_for
from harness.store.options import Options
from harness.store.outcome import is_required, untested
from harness.store.records import Entry, Record
from harness.store.run import Run
from harness.triage.session import Triage

TestStatus = Literal["passed", "failed", "skipped", "xfailed"]
_REGRESSION = "A regression: the good build is right here, or wrong in another way."


@dataclass(slots=True)
class Outcome:
    status: TestStatus = "passed"
    message: str = ""
    records: list[Record] = field(default_factory=list)


class _Forwarding(Journal):
    """Gathers what triage records, for the process that has the run folder."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._pending: list[Record] = []

    def _keep(self, record: Record) -> bool:
        is_flaky = record.verdict and record.verdict.status == Status.FLAKY
        if record.finding or record.assignment or is_flaky:
            self._pending.append(record)
        return True

    def take(self) -> list[Record]:
        with self._lock:
            taken, self._pending = self._pending, []
        return taken


class PytestAdapter:
    def __init__(self, options: Options, *, has_folder: bool) -> None:
        self._options, self._run = options, new_run(options)
        self.pool = open_pool(options.workers)
        self._journal = _Forwarding(self._run)
        self._scheduler = Scheduler(self.pool, self._run, self._journal.add)
        known = known_for(options.findings.known)
        good = good_build(options)
        self._pools = [self.pool, *([good.trials.pool] if good else [])]
        self._triage = Triage(
            self.pool, self._journal, known, Budget(options), good=good, scripts=has_folder
        )

    def close(self) -> None:
        for pool in self._pools:
            pool.close()

    def run_row(
        self, entry: Entry, backend: str, again: str, following: Sequence[Entry]
    ) -> Outcome:
        """The tests of `following` come next, and run now if that lets them share a build."""
        # Every pytest worker has its own fork servers, so it keeps only those that it needs now.
        for pool in self._pools:
            pool.keep_only(stages_through(backend))
        found, row = self.pool.availability(backend), (entry.case.id, backend)
        unavailable, records = f"{backend} is unavailable: {found.missing}", [Record(backend=found)]
        if found.missing and not is_required(self._options, backend):
            return Outcome("skipped", unavailable, records)
        if row not in self._run.verdicts:
            entries = {e.case.id: e for e in (entry, *(following if found.batches else ()))}
            list(self._scheduler.rows((each, backend) for each in entries.values()))
        verdict = self._run.verdicts[row]
        records += [Record(entry=entry), Record(verdict=verdict)]
        required = required_cases([entry.case] if entry.index is None else [])
        records.append(Record(required=required))
        if found.missing:
            return Outcome("failed", unavailable, records)
        if required.cases and (why := untested(verdict)):
            return Outcome("failed", f"could not test: {why}", records)
        self._triage.note(verdict)
        if verdict.diffs:
            self._triage.deduplicate(lambda other: (other.case_id, other.backend) == row)
            self._triage.close_open_rows()
        status, message = self._status(entry, self._run.verdicts[row], again)
        return Outcome(status, message, records + self._journal.take())

    def conforms(self, backend: str, name: str) -> Outcome:
        missing = self.pool.availability(backend).missing
        if missing and not is_required(self._options, backend):
            return Outcome("skipped", f"{backend} is unavailable: {missing}")
        _, text = shortfall(self.pool, backend, name)
        return Outcome("failed" if text else "passed", text)

    def replay(self, name: str) -> Outcome:
        """A known finding's own case. That it is fixed is good news, and no failure."""
        if self._triage.known.replay(name):
            return Outcome("xfailed", _why([self._run.findings[name]]), self._journal.take())
        if name in self._run.findings:
            return Outcome("passed", "", self._journal.take())
        return Outcome(
            "skipped", "the entry does not apply to this release, or its backend cannot run"
        )

    def _status(self, entry: Entry, verdict: Verdict, again: str) -> tuple[TestStatus, str]:
        label = verdict.label
        match verdict.status:
            case Status.MATCH:
                return "passed", ""
            case Status.SKIPPED:
                return "skipped", f"{label}: {verdict.reason}"
            case Status.HARNESS_ERROR:
                return "failed", f"could not test: {verdict.reason}\n  again: {again}"
        names = self._run.assignments[verdict.case_id, verdict.backend]
        findings = [self._run.findings[name] for name in names]
        if not findings:
            return "passed", ""  # a timeout, after which every rerun was right
        if any(map(self._run.fails, findings)):
            is_regression = any(finding.standing == "regression" for finding in findings)
            hints = (
                [_REGRESSION]
                if is_regression
                else self._triage.known.near_misses(entry.case, verdict)
            )
            return "failed", "\n  ".join([failure_text(entry.case, verdict, again), *hints])
        if any(finding.standing == "newly found" for finding in findings):
            return "xfailed", f"{label}: the good build is wrong in the same way: {verdict.detail}"
        if any(finding.state == "new" for finding in findings):
            return "xfailed", f"{label}: drift, which fails only on request: {verdict.detail}"
        return "xfailed", f"{label}: {_why(findings)}"


def _why(known: Sequence[Finding]) -> str:
    return "; ".join(f"known finding {f.id}: {f.explanation} {f.upstream}".strip() for f in known)
