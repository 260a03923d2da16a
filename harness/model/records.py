"""The lines of a run's `records.jsonl`. Every report is derived from them."""

from dataclasses import dataclass, field, replace

from harness.model.case import Case
from harness.model.finding import Assignment, Finding, unshrunk_finding
from harness.model.messages import Availability
from harness.model.verdict import Severity, Status, Verdict

RECORDS_VERSION = 1


@dataclass(frozen=True, slots=True)
class Options:
    """What the user asked for."""

    backends: tuple[str, ...] = ()  # empty: the default ones that are available
    paths: tuple[str, ...] = ()
    seed: int = 0
    cases: int | None = None
    budget: float | None = None
    layouts: int = 0
    ops: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    traits: tuple[str, ...] = ()
    jobs: int = 1
    timeout: float = 120.0
    memory: float = 8.0
    python: str | None = None
    known: str | None = None  # None: the shipped file; empty: none at all
    triage: bool = True
    triage_budget: float | None = None
    fail_on_drift: bool = False
    batch: bool = True

    def fails(self, finding: Finding) -> bool:
        return finding.state == "new" and (finding.severity != Severity.DRIFT or self.fail_on_drift)


@dataclass(frozen=True, slots=True)
class Header:
    version: int
    stridediff: str
    started: str
    options: Options


@dataclass(frozen=True, slots=True)
class Entry:
    """A case of the run, and where it came from."""

    case: Case
    seed: int | None = None
    index: int | None = None


@dataclass(frozen=True, slots=True)
class Ending:
    seconds: float
    triage_seconds: float
    interrupted: bool = False


@dataclass(frozen=True, slots=True)
class Record:
    """One line. Exactly one field is set."""

    header: Header | None = None
    backend: Availability | None = None
    entry: Entry | None = None
    verdict: Verdict | None = None
    assignment: Assignment | None = None
    finding: Finding | None = None
    ending: Ending | None = None
    fault: str = ""  # triage itself has failed, on a row that then stays unshrunk


Row = tuple[str, str]  # a case's id and a backend


@dataclass(slots=True)
class Run:
    """The records so far. A later record of the same thing replaces an earlier one."""

    header: Header
    backends: dict[str, Availability] = field(default_factory=dict)
    entries: dict[str, Entry] = field(default_factory=dict)
    verdicts: dict[Row, Verdict] = field(default_factory=dict)
    assignments: dict[Row, tuple[str, ...]] = field(default_factory=dict)
    findings: dict[str, Finding] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    shrunk_only: set[Row] = field(default_factory=set)
    ending: Ending | None = None

    def apply(self, record: Record) -> None:
        if record.backend:
            self.backends[record.backend.backend] = record.backend
        if record.entry:
            self.entries[record.entry.case.id] = record.entry
        if record.verdict:
            self.verdicts[record.verdict.case_id, record.verdict.backend] = record.verdict
        if record.assignment:
            row = (record.assignment.case_id, record.assignment.backend)
            self.assignments[row] = record.assignment.findings
            if not record.assignment.by_cure:
                self.shrunk_only.add(row)
            if not record.assignment.findings and row in self.verdicts:
                self.verdicts[row] = replace(self.verdicts[row], status=Status.FLAKY)
        if record.finding:
            old = self.findings.get(record.finding.id)
            # One row that still shows a bug outweighs any number that no longer do.
            if old is None or old.state == "fixed" or record.finding.state != "fixed":
                self.findings[record.finding.id] = record.finding
        if record.fault:
            self.faults.append(record.fault)
        if record.ending:
            self.ending = record.ending

    @property
    def unassigned(self) -> list[Verdict]:
        """The divergent rows that triage has not got to."""
        rows = self.verdicts.items()
        return [v for row, v in rows if v.status == Status.DIVERGED and row not in self.assignments]

    def rows_by_finding(self) -> dict[str, list[Row]]:
        rows: dict[str, list[Row]] = {name: [] for name in self.findings}
        for row, names in sorted(self.assignments.items()):
            for name in names:
                rows.setdefault(name, []).append(row)
        return rows

    def listed_findings(self) -> list[Finding]:
        """Those that a row shows or that are fixed: the new first, and of those the gravest."""
        rows = self.rows_by_finding()
        listed = [f for f in self.findings.values() if rows[f.id] or f.state == "fixed"]
        states = ("new", "fixed", "known")
        return sorted(listed, key=lambda f: (states.index(f.state), f.severity.rank, f.stage, f.id))

    def torch_for(self, backend: str) -> str:
        """The release that `backend` ran on, or that the run did if it was only a stage."""
        found = [*filter(None, [self.backends.get(backend)]), *self.backends.values()]
        return next((a.environment["torch"] for a in found if "torch" in a.environment), "0")

    def group_unassigned(self) -> list[Record]:
        """Findings for the rows that nobody shrank: one per backend and kind."""
        records, opened = [], set(self.findings)
        for verdict in sorted(self.unassigned, key=lambda v: (v.case_id, v.backend)):
            finding = unshrunk_finding(self.entries[verdict.case_id].case, verdict)
            if finding.id not in opened:
                opened.add(finding.id)
                records.append(Record(finding=finding))
            assignment = Assignment(verdict.case_id, verdict.backend, (finding.id,))
            records.append(Record(assignment=assignment))
        return records

    def obstacles(self) -> list[str]:
        """Why this run could not test what it was asked to."""
        executed = {verdict.backend for verdict in self.verdicts.values() if verdict.executed}
        found = []
        for name in self.header.options.backends:
            if name in self.backends and self.backends[name].missing:
                found.append(f"{name} is unavailable: {self.backends[name].missing}")
            elif name not in executed:
                found.append(f"{name} executed no case")
        if not executed and not found:
            found.append("no backend executed a case")
        if failed := sum(v.status == Status.HARNESS_ERROR for v in self.verdicts.values()):
            found.append(f"stridediff itself failed on {failed} of the rows (status harness-error)")
        return found + [f"stridediff itself failed in triage: {fault}" for fault in self.faults[:3]]

    def fails(self, finding: Finding) -> bool:
        return self.header.options.fails(finding)

    @property
    def exit_status(self) -> int:
        if self.ending and self.ending.interrupted:
            return 130
        if self.obstacles():
            return 3
        return int(any(map(self.fails, self.listed_findings())))
