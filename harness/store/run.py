"""A run, as the sum of its records."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from harness.protocol.messages import Availability
from harness.protocol.names import stages_through
from harness.protocol.verdict import EXECUTED, Severity, Status, Verdict
from harness.store.finding import Assignment, Finding
from harness.store.records import (
    BaselineStatistics,
    Changes,
    Ending,
    Entry,
    Header,
    Record,
    Required,
    RunSummary,
)
from harness.store.spilling import SpillingDict
from harness.store.untriaged import grouped

_RELEASE = re.compile(r"[0-9]{1,9}(\.[0-9]{1,9})+")


Row = tuple[str, str]  # a case's id and a backend


@dataclass(slots=True)
class Run:
    """The records so far. A later record of the same thing replaces an earlier one."""

    header: Header
    backends: dict[str, Availability] = field(default_factory=dict)
    entries: SpillingDict[str, Entry] = field(default_factory=SpillingDict)
    verdicts: SpillingDict[Row, Verdict] = field(default_factory=SpillingDict)
    statuses: Counter[tuple[str, Status]] = field(default_factory=Counter)  # rows, by backend
    diverged: dict[Row, None] = field(default_factory=dict)
    assignments: dict[Row, tuple[str, ...]] = field(default_factory=dict)
    findings: dict[str, Finding] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    under_way: dict[Row, None] = field(default_factory=dict)
    failed_calls: int = 0  # extra calls
    followed_calls: int = 0  # those of them that became cases
    hints: list[str] = field(default_factory=list)
    reduced_only: set[Row] = field(default_factory=set)
    ending: Ending | None = None
    baseline: BaselineStatistics | None = None
    changes: Changes | None = None
    required: Required = field(default_factory=Required)
    sources: dict[str, str] = field(default_factory=dict)
    tested_ops: set[str] = field(default_factory=set)  # only if some are required
    reached: set[str] = field(default_factory=set)  # of the changed functions
    absences: set[str] = field(default_factory=set)  # why a backend has been unavailable
    clock: float = 0.0

    def apply(self, record: Record) -> None:
        if record.resumed:
            self.ending, self.hints = None, []
        if record.resumed == "before triage":
            self.assignments, self.findings, self.faults, self.reduced_only = {}, {}, [], set()
        if record.required:
            self.required.cases.update(record.required.cases)
            self.required.ops.update(record.required.ops)
        self.sources |= record.sources or {}
        self.baseline = record.baseline or self.baseline
        self.changes = record.changes or self.changes
        self.clock = record.ending.seconds if record.ending else record.clock or self.clock
        if record.backend:
            self.backends[record.backend.backend] = record.backend
            self.absences.update(filter(None, [record.backend.missing]))
        if len(record.started) == 2:
            self.under_way[record.started[0], record.started[1]] = None
        if record.entry:
            self.followed_calls += bool(record.entry.extra_call)
            self.entries[record.entry.case.id] = record.entry
        if record.verdict:
            self._set(record.verdict)
        if record.assignment:
            row = (record.assignment.case_id, record.assignment.backend)
            self.assignments[row] = record.assignment.findings
            if not record.assignment.by_ablation:
                self.reduced_only.add(row)
            if not record.assignment.findings and row in self.verdicts:
                self._set(replace(self.verdicts[row], status=Status.FLAKY))
        if record.finding:
            old = self.findings.get(record.finding.id)
            # One row that still shows a bug outweighs any number that no longer do.
            if old is None or old.state == "fixed" or record.finding.state != "fixed":
                self.findings[record.finding.id] = record.finding
        if record.fault:
            self.faults.append(record.fault)
        if record.hint and record.hint not in self.hints:
            self.hints.append(record.hint)
        if record.ending:
            self.ending = record.ending

    def _set(self, verdict: Verdict) -> None:
        row = (verdict.case_id, verdict.backend)
        if old := self.verdicts.get(row):
            self.statuses[old.backend, old.status] -= 1
        else:
            self.failed_calls += len(verdict.failed_calls)
        self.statuses[verdict.backend, verdict.status] += 1
        self.under_way.pop(row, None)
        self.verdicts[row] = verdict
        self.diverged.pop(row, None)
        if verdict.diffs:
            self.diverged[row] = None
        if verdict.has_compared:
            self.reached.update(verdict.reached)
            entry = self.entries.get(verdict.case_id) if self.required.ops else None
            self.tested_ops.update(entry.case.ops if entry else ())

    def rows_by_backend(self, *statuses: Status) -> Counter[str]:
        """How many have one of `statuses`, or any."""
        rows: Counter[str] = Counter()
        for (backend, status), count in self.statuses.items():
            if not statuses or status in statuses:
                rows[backend] += count
        return +rows

    def records(self) -> Iterator[Record]:
        """All that it takes to rebuild the run, but for its header and its ending."""
        yield from [Record(baseline=self.baseline)] if self.baseline else ()
        yield from [Record(changes=self.changes)] if self.changes else ()
        yield from (Record(required=self.required), Record(sources=self.sources))
        yield from (Record(backend=found) for found in self.backends.values())
        yield from (Record(entry=entry) for entry in self.entries.values())
        yield from (Record(verdict=verdict) for verdict in self.verdicts.values())
        yield from (Record(finding=finding) for finding in self.findings.values())
        for row, names in self.assignments.items():
            yield Record(assignment=Assignment(*row, names, row not in self.reduced_only))
        yield from (Record(fault=fault) for fault in self.faults)
        yield from (Record(hint=hint) for hint in self.hints)

    @property
    def is_finished(self) -> bool:
        return self.ending is not None and not self.ending.interrupted

    def has_done(self, case_id: str, backend: str) -> bool:
        """Not if stridediff or the machine failed on it, or its backend has become available."""
        verdict = self.verdicts.get((case_id, backend))
        if verdict is None or verdict.status == Status.HARNESS_ERROR:
            return False
        return verdict.reason not in self.absences or bool(self.backends[backend].missing)

    @property
    def executed(self) -> Counter[str]:
        """How many cases each backend executed."""
        return self.rows_by_backend(*EXECUTED)

    @property
    def summary(self) -> RunSummary:
        listed = (f for f in self.listed_findings() if f.standing != "not replayed")
        states = Counter(f.state for f in listed if not f.duplicate_of)
        found = (a.environment.get("torch", "") for a in self.backends.values())
        releases = ", ".join(filter(None, dict.fromkeys(found)))
        counts = (self.executed.total(), states["new"], states["known"], states["fixed"])
        return RunSummary(self.header.started, releases, *counts)

    @property
    def effort(self) -> float:
        options = self.header.options
        if self.ending is None or options.budget is None:
            return 0.0
        return (self.ending.seconds - self.ending.triage_seconds) * options.workers.jobs

    @property
    def diverged_rows(self) -> Iterator[Verdict]:
        """The flaky ones too."""
        return (self.verdicts[row] for row in self.diverged)

    @property
    def unassigned(self) -> list[Verdict]:
        """The divergent rows that triage has not got to."""
        return [self.verdicts[row] for row in self.diverged if row not in self.assignments]

    def rows_by_finding(self) -> dict[str, list[Row]]:
        rows: dict[str, list[Row]] = {name: [] for name in self.findings}
        for row, names in sorted(self.assignments.items()):
            for name in names:
                rows.setdefault(name, []).append(row)
        return rows

    def original_of(self, name: str) -> str:
        """The finding that stands for `name`, now that duplicates have been merged."""
        seen = set()
        while name in self.findings and self.findings[name].duplicate_of and name not in seen:
            seen.add(name)
            name = self.findings[name].duplicate_of
        return name

    def duplicates_of(self, name: str) -> list[Finding]:
        """The other reduced findings with its cause."""
        merged = (f for f in self.findings.values() if f.duplicate_of and f.signature)
        return [
            f for f in merged if f.standing != "symptom changed" and self.original_of(f.id) == name
        ]

    def listed_findings(self) -> list[Finding]:
        """Those that a row shows, that are fixed, or that the baseline had. The gravest new come first."""
        rows = self.rows_by_finding()
        listed = [
            f
            for f in self.findings.values()
            if rows[f.id]
            or f.state == "fixed"
            or f.regressed
            or (f.state == "known" and f.standing)
        ]
        states = ("new", "fixed", "known")
        return sorted(listed, key=lambda f: (states.index(f.state), f.severity.rank, f.stage, f.id))

    def located(self, backend: str) -> str:
        return self.backends[backend].located if backend in self.backends else backend

    def build_for(self, backend: str) -> str:
        return (
            self.backends[backend].environment.get("torch", "") if backend in self.backends else ""
        )

    def torch_for(self, backend: str) -> str:
        """The release, without a suffix. A stage ran on that of the backend that it leads to."""
        built_on = [a for name, a in self.backends.items() if backend in stages_through(name)]
        found = [*filter(None, [self.backends.get(backend)]), *built_on, *self.backends.values()]
        releases = (_RELEASE.match(a.environment.get("torch", "")) for a in found)
        return next((release[0] for release in releases if release), "0")

    def group_unassigned(self) -> list[Record]:
        """Findings for the rows that triage never saw."""
        records, opened, rows = [], set(self.findings), self.unassigned
        for at, finding in grouped((self.entries[row.case_id].case, row) for row in rows):
            if finding.id not in opened:
                opened.add(finding.id)
                records.append(Record(finding=finding))
            assignment = Assignment(rows[at].case_id, rows[at].backend, (finding.id,))
            records.append(Record(assignment=assignment))
        return records

    def fails(self, finding: Finding) -> bool:
        options = self.header.options.findings
        counts = finding.severity != Severity.DRIFT or options.fail_on_drift
        is_old = bool(options.against) and finding.standing == "newly found"
        return finding.state == "new" and counts and not is_old
