"""Rows for a test runner: execute it, apply the known findings, and reduce nothing."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Literal

from harness.campaign.conformance import shortfall
from harness.campaign.plan import open_pool
from harness.dedup.deduplicator import Deduplicator
from harness.dedup.known_findings import KnownFindings
from harness.protocol.messages import Job
from harness.protocol.names import stages_through
from harness.protocol.verdict import Status, Verdict
from harness.report.failure import failure_text
from harness.runner.repros import with_script
from harness.runner.trials import Trials
from harness.store.finding import Assignment, Finding
from harness.store.known import known_for
from harness.store.options import Options
from harness.store.records import Entry, Record
from harness.triage.investigate import left_unreduced

TestStatus = Literal["passed", "failed", "skipped", "xfailed"]


@dataclass(slots=True)
class Outcome:
    status: TestStatus = "passed"
    message: str = ""
    records: list[Record] = field(default_factory=list)


class PytestAdapter:
    def __init__(self, options: Options, *, has_folder: bool) -> None:
        self._options = options
        self.pool = open_pool(options)
        self._records: list[Record] = []
        self._findings: dict[str, Finding] = {}
        self._threads = ThreadPoolExecutor(self.pool.width)
        self._started: dict[tuple[str, str], Future[Verdict]] = {}
        trials = Trials(self.pool, batch=True)
        self._known = KnownFindings(
            trials, known_for(options.known), self._note, scripts=has_folder
        )
        self._dedup = Deduplicator(trials, self._known)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self.pool.close()

    def expect(self, entries: Sequence[Entry], backend: str) -> None:
        """These rows come next, and are started now if that lets them share a build."""
        # Every pytest worker has its own fork servers, so it keeps only those that it needs now.
        self.pool.keep_only(stages_through(backend))
        for job in (Job(entry.case, backend, batched=True) for entry in entries):
            if self.pool.batches(job) and (job.case.id, backend) not in self._started:
                self._started[job.case.id, backend] = self._threads.submit(self.pool.execute, job)

    def run_row(self, entry: Entry, backend: str, again: str) -> Outcome:
        availability = self.pool.availability(backend)
        self._records = [Record(backend=availability)]
        if availability.missing and not self._options.backends:
            return Outcome(
                "skipped", f"{backend} is unavailable: {availability.missing}", self._records
            )
        started = self._started.pop((entry.case.id, backend), None)
        verdict = started.result() if started else self.pool.execute(Job(entry.case, backend))
        self._records += [Record(entry=entry), Record(verdict=verdict)]
        if availability.missing:
            return Outcome(
                "failed", f"{backend} is unavailable: {availability.missing}", self._records
            )
        return Outcome(*self._status(entry, verdict, again), self._records)

    def conforms(self, backend: str, name: str) -> Outcome:
        if (missing := self.pool.availability(backend).missing) and not self._options.backends:
            return Outcome("skipped", f"{backend} is unavailable: {missing}")
        _, text = shortfall(self.pool, backend, name)
        return Outcome("failed" if text else "passed", text)

    def replay(self, name: str) -> Outcome:
        """A known finding's own case. That it is fixed is good news, and no failure."""
        self._records = []
        if self._known.replay(name):
            return Outcome("xfailed", self._why((name,)), self._records)
        if name in self._findings:
            return Outcome("passed", "", self._records)
        return Outcome(
            "skipped", "the entry does not apply to this release, or its backend cannot run"
        )

    def _status(self, entry: Entry, verdict: Verdict, again: str) -> tuple[TestStatus, str]:
        case = entry.case
        if verdict.status == Status.MATCH:
            self._known.note_match(case, verdict)
            return "passed", ""
        if verdict.status == Status.SKIPPED:
            return "skipped", f"{verdict.label}: {verdict.reason}"
        if verdict.status == Status.HARNESS_ERROR:
            return (
                "failed",
                f"stridediff or this machine failed: {verdict.reason}\n  again: {again}",
            )
        failure = self._dedup.confirmed(self._dedup.examine(case, verdict))
        names = tuple(dict.fromkeys(self._findings[n].duplicate_of or n for n in failure.findings))
        finding = None
        if failure.unexplained:
            self._note(finding := with_script(self.pool, left_unreduced(*failure.unexplained[0])))
            names += (finding.id,)
        assignment = Assignment(case.id, verdict.backend, names, by_ablation=finding is None)
        self._records.append(Record(assignment=assignment))
        if finding and self._options.fails(finding):
            hints = self._known.near_misses(case, verdict)
            return "failed", "\n  ".join([failure_text(case, verdict, again), *hints])
        if finding:
            return (
                "xfailed",
                f"{verdict.label}: drift, which fails only on request: {verdict.detail}",
            )
        if not names:
            return "skipped", f"{verdict.label}: flaky, it did not repeat: {verdict.detail}"
        return "xfailed", f"{verdict.label}: {self._why(names)}"

    def _why(self, names: tuple[str, ...]) -> str:
        findings = (self._findings[name] for name in names)
        return "; ".join(
            f"known finding {f.id}: {f.explanation} {f.upstream}".strip() for f in findings
        )

    def _note(self, finding: Finding) -> None:
        self._records.append(Record(finding=finding))
        self._findings[finding.id] = finding
