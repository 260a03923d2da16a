"""The part of triage that needs no shrinking: confirm a row, and apply the known findings."""

import threading
from collections.abc import Callable
from dataclasses import replace

from harness.ir.case import Case, FileCase, GeneratedCase
from harness.protocol.names import stages_through
from harness.protocol.verdict import Severity, Status, Verdict, join_kinds, severity_of
from harness.store.finding import Assignment, Finding, diff_showing, finding_from, symptom_of
from harness.store.records import Record
from harness.triage.claims import Claims, Lead
from harness.triage.known import Known, KnownCase, KnownFinding, applies
from harness.triage.probe import Probe, Target
from harness.triage.scripts import with_script

Emit = Callable[[Record], None]


class Recogniser:
    """Any thread may use it. What it learns goes to `emit` as records."""

    def __init__(self, probe: Probe, known: Known, emit: Emit) -> None:
        self._probe, self._emit = probe, emit
        self.claims = Claims(probe, self._is_alive)
        self._cases: dict[str, list[KnownCase]] = {}
        for entry in known.cases:
            self._cases.setdefault(entry.id, []).append(entry)
        # One bug may have several entries, for other releases or with other minimal cases.
        self._entries: dict[str, list[KnownFinding]] = {}
        for stored in known.findings:
            self._entries.setdefault(stored.id, []).append(stored)
            self.claims.findings[stored.id] = _stand_in(stored)
        self._alive: dict[str, bool] = {}
        self._announced: set[str] = set()
        self._lock = threading.Lock()

    def examine(self, case: Case, row: Verdict) -> Lead | None:
        """What is left to explain of a divergent row, or None if it is dealt with."""
        if self._is_expected(case, row):
            return None
        again = row if row.batched else self._probe.alone(case, row.backend)
        drift_only = again.severity == Severity.DRIFT != row.severity
        if not again.diffs or drift_only:
            self._emit(Record(assignment=Assignment(row.case_id, row.backend)))
            return None
        if not isinstance(case, GeneratedCase):
            return Lead(row, ())
        lead = self.claims.settle(Lead(row, ((case, again),)))
        if lead.unexplained:
            return lead
        self._emit(Record(assignment=Assignment(row.case_id, row.backend, lead.findings)))
        return None

    def replay(self, name: str) -> bool:
        """Whether the stored case of a `[[finding]]` still diverges. Records it as known or fixed."""
        with self._lock:
            if name in self._alive:
                return self._alive[name]
        found = [
            self._replay(entry)
            for entry in self._entries[name]
            if self._applies(entry, entry.key.stage)
        ]
        ranked = sorted(filter(None, found), key=lambda finding: finding.state == "fixed")
        with self._lock:
            self._alive[name] = bool(ranked) and ranked[0].state == "known"
            if ranked:
                self.claims.findings[name] = ranked[0]
                self._emit(Record(finding=ranked[0]))
            return self._alive[name]

    def entries_at(self, stages: set[str]) -> list[str]:
        return [name for name, entries in self._entries.items() if entries[0].key.stage in stages]

    def note_match(self, case: Case, row: Verdict) -> None:
        """A `[[case]]` entry is fixed if its case matches, unless another row still shows it."""
        for entry in self._expectations(case, row.backend):
            if row.status == Status.MATCH and entry.finding not in self._entries:
                self._emit(Record(finding=_fixed(entry, case, row)))

    def _is_alive(self, finding: Finding) -> bool:
        return finding.state == "new" or self.replay(finding.id)

    def _applies(self, entry: KnownFinding | KnownCase, backend: str) -> bool:
        torch = self._probe.pool.availability(backend).environment.get("torch")
        return torch is not None and applies(entry, torch)

    def _replay(self, entry: KnownFinding) -> Finding | None:
        verdict = self._probe.alone(entry.case, entry.key.stage)
        if diff := diff_showing(verdict, entry.key.kind):
            found = finding_from(entry.case, verdict, diff, entry.id, entry.note)
            found = replace(
                found, state="known", key=entry.key, cure=entry.cure, upstream=entry.upstream
            )
            return with_script(self._probe.pool, found)
        if verdict.status == Status.MATCH:
            return replace(_stand_in(entry), state="fixed", emulated=verdict.emulated)
        return None

    def _expectations(self, case: Case, backend: str) -> list[KnownCase]:
        entries = self._cases.get(case.id, ())
        return [e for e in entries if backend in e.backends and self._applies(e, backend)]

    def _is_expected(self, case: Case, row: Verdict) -> bool:
        assert row.worst is not None
        kinds = {diff.kind for diff in row.diffs}
        entries = [e for e in self._expectations(case, row.backend) if kinds <= set(e.kinds)]
        if not entries and isinstance(case, FileCase) and case != case.as_written:
            # Another layout of a file that is known to fail in this way whatever its layout.
            symptom = symptom_of(row.worst)
            entries = [
                e
                for e in self._expectations(case.as_written, row.backend)
                if row.worst.kind in e.kinds
            ]
            if entries and not self._probe.shows(case.as_written, Target(row.backend, symptom)):
                entries = []
        nearby = self.entries_at(set(stages_through(row.backend))) if entries else []
        for entry in entries:
            if entry.finding in nearby and self.replay(entry.finding):
                continue
            with self._lock:
                first = entry.finding not in self._announced
                self._announced.add(entry.finding)
            if first or row.backend == entry.stage:
                found = finding_from(case, row, row.worst, entry.finding, entry.note)
                found = with_script(
                    self._probe.pool, replace(found, state="known", upstream=entry.upstream)
                )
                emulated = row.emulated and entry.stage == row.backend
                self._emit(Record(finding=replace(found, stage=entry.stage, emulated=emulated)))
        if entries:
            names = tuple(dict.fromkeys(entry.finding for entry in entries))
            self._emit(Record(assignment=Assignment(row.case_id, row.backend, names)))
        return bool(entries)


def _stand_in(entry: KnownFinding) -> Finding:
    """The entry as a finding, before its case has been replayed."""
    key = entry.key
    return Finding(
        entry.id,
        "known",
        key.stage,
        severity_of(key.kind),
        str(key.kind),
        entry.note,
        entry.case,
        key,
        entry.cure,
        upstream=entry.upstream,
    )


def _fixed(entry: KnownCase, case: Case, row: Verdict) -> Finding:
    severity = min(map(severity_of, entry.kinds), key=lambda s: s.rank, default=Severity.DRIFT)
    return Finding(
        entry.finding,
        "fixed",
        entry.stage,
        severity,
        join_kinds(entry.kinds),
        entry.note,
        case,
        upstream=entry.upstream,
        emulated=row.emulated and entry.stage == row.backend,
    )
