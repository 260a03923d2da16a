"""A known-findings file at work: which of its entries still hold, and which rows it expects."""

import threading
from collections.abc import Callable, Collection
from dataclasses import replace

from harness.ir.case import Case
from harness.protocol.error_text import REWORDED, are_alike
from harness.protocol.names import stages_through, without_device
from harness.protocol.requests import Compare
from harness.protocol.verdict import Diff, Severity, Status, Verdict, join_kinds, severity_of
from harness.store.finding import Finding, diff_showing, finding_from
from harness.store.known import Known, KnownCase, KnownFinding, applies
from harness.store.results import WrongResult, results_of, uncovered
from harness.triage.good_build import wrong_otherwise
from harness.triage.repros import with_script
from harness.triage.trials import Trials


class KnownFindings:
    """Any thread may use it. Each finding that turns out to be still there, or fixed, is announced."""

    def __init__(
        self,
        trials: Trials,
        known: Known,
        announce: Callable[[Finding], None],
        *,
        scripts: bool = True,
    ) -> None:
        self._trials, self._announce, self._scripts = trials, announce, scripts
        self._cases: dict[str, list[KnownCase]] = {}
        for entry in known.cases:
            self._cases.setdefault(entry.id, []).append(entry)
        # One bug may have several entries, for other releases or with other minimal cases.
        self._entries: dict[str, list[KnownFinding]] = {}
        for stored in known.findings:
            self._entries.setdefault(stored.id, []).append(stored)
        self._unplayed = {stored.id: _as_finding(stored) for stored in known.findings}
        self._replayed: dict[str, Finding | None] = {}
        self._replaying = {name: threading.Lock() for name in self._entries}
        self._announced: set[str] = set()
        self._lock = threading.Lock()

    def findings(self) -> list[Finding]:
        """The `[[finding]]` entries that have not turned out to be fixed or beside the point."""
        return list(filter(None, (self._replayed.get(n, f) for n, f in self._unplayed.items())))

    def entries_at(self, stages: Collection[str]) -> list[str]:
        stages = {*stages, *map(without_device, stages)}
        return [name for name, finding in self._unplayed.items() if finding.stage in stages]

    def replay(self, name: str) -> Finding | None:
        """A `[[finding]]`, if its stored case still diverges."""
        with self._replaying[name]:
            if name in self._replayed:
                return self._replayed[name]
            entries = (e for e in self._entries[name] if self._applies(e, e.signature.stage))
            found = sorted(
                filter(None, map(self._replay, entries)), key=lambda f: f.state == "fixed"
            )
            found = [
                f for f in map(self._linked, found) if f.state == "known" or not f.duplicate_of
            ]
            if found:
                self._announce(found[0])
            self._replayed[name] = next((f for f in found if f.state == "known"), None)
        return self._replayed[name]

    def holds(self, name: str, stage: str) -> bool:
        """Whether an entry has this id for a bug that is, or may be, still there."""
        listed = (e for some in self._cases.values() for e in some if e.finding == name)
        if name in self._entries and self.replay(name):
            return True
        return name not in self._entries and any(self._applies(e, stage) for e in listed)

    def _linked(self, finding: Finding) -> Finding:
        """A duplicate stands alone once its original is fixed."""
        original = self._unplayed.get(finding.duplicate_of)
        if finding.state == "fixed" or (
            original and not original.duplicate_of and self.replay(original.id)
        ):
            return finding
        return replace(finding, duplicate_of="")

    def note_match(self, case: Case, row: Verdict) -> None:
        """A `[[case]]` entry is fixed if its case matches, unless another row still shows it."""
        for entry in self._expectations(case, row.backend):
            is_fixed = row.status == Status.MATCH and self._located(row.backend) in entry.backends
            if is_fixed and entry.finding not in self._entries:
                self._announce(_fixed(entry, case, row))

    def expected(self, case: Case, row: Verdict) -> tuple[str, ...]:
        """The findings of the `[[case]]` entries that expect this divergence."""
        assert row.worst is not None
        entries = (
            self._covering(case, row)
            or self._covering_elsewhere(case, row)
            or self._covering_as_written(case, row)
        )
        nearby = self.entries_at(stages_through(self._located(row.backend))) if entries else []
        for entry in entries:
            if entry.finding in nearby and self.replay(entry.finding):
                continue
            with self._lock:
                first = entry.finding not in self._announced
                self._announced.add(entry.finding)
            if first or row.backend == entry.stage:
                found = finding_from(case, row, row.worst, entry.finding, entry.note)
                found = replace(found, state="known", upstream=entry.upstream)
                found = self._with_script(found)
                emulated = row.emulated and entry.stage == row.backend
                self._announce(replace(found, stage=entry.stage, emulated=emulated))
        return tuple(dict.fromkeys(entry.finding for entry in entries))

    def _covering(self, case: Case, row: Verdict) -> list[KnownCase]:
        entries = self._expectations(case, row.backend)
        return [entry for entry in entries if not self._unexpected(entry, case, row)]

    def _unexpected(self, entry: KnownCase, case: Case, row: Verdict) -> tuple[Diff, ...]:
        if other_kinds := tuple(diff for diff in row.diffs if diff.kind not in entry.kinds):
            return other_kinds
        return wrong_otherwise(self._trials, case, row, entry.results) if entry.results else ()

    def _covering_elsewhere(self, case: Case, row: Verdict) -> list[KnownCase]:
        """An entry covers another device, or a later stage, where the case is wrong in the same way."""
        stages = map(without_device, reversed(stages_through(row.backend)))
        for backend in (name for name in stages if name != row.backend):
            if self._expectations(case, backend):
                there = self._trials.verdict(Compare(case, backend))
                for entry in self._covering(case, there) if there.diffs else ():
                    if not uncovered(row.diffs, (*entry.results, *results_of(there.diffs))):
                        return [entry]
        return []

    def _covering_as_written(self, case: Case, row: Verdict) -> list[KnownCase]:
        """For a layout that has no entry, of a file whose own layout makes the same results wrong."""
        original, backend = case.as_written, row.backend
        if self._expectations(case, backend) or not self._expectations(original, backend):
            return []
        written = self._trials.verdict(Compare(original, backend))
        results = (WrongResult(result.kind, result.field) for result in results_of(written.diffs))
        is_other = any(diff.severity == row.severity for diff in uncovered(row.diffs, results))
        return [] if is_other else self._covering(original, written)

    def near_misses(self, case: Case, row: Verdict) -> list[str]:
        """Why the `[[case]]` entries that seem to be meant for a row do not expect it."""
        if self._expectations(case, row.backend) or case != case.as_written:
            entries = self._expectations(case, row.backend)
            causes = [(e, _other_outcome(e, row)) for e in entries]
        elif entries := self._cases.get(case.id, []):
            others = (e for e in entries if not self._applies(e, row.backend))
            causes = [(e, f"it is for torch {e.torch}") for e in others]
            causes = causes if len(causes) == len(entries) else []
            causes = causes or [(e, f"it does not list {row.backend}") for e in entries]
        else:
            named = (e for some in self._cases.values() for e in some if e.name == case.name)
            causes = [(e, "the file has changed since; `accept` lists it anew") for e in named]
        hints = (
            f"The known entry {e.finding} does not cover {case.name}: {why}." for e, why in causes
        )
        return list(dict.fromkeys(hints))

    def out_of_range(self, finding: Finding) -> list[str]:
        """Likewise for a new finding that has the id of a `[[finding]]`."""
        entries = self._entries.get(finding.id, [])
        if not entries or any(self._applies(entry, finding.stage) for entry in entries):
            return []
        ranges = " and ".join(dict.fromkeys(entry.torch for entry in entries))
        return [f"The known entry {finding.id} does not apply: it is for torch {ranges}."]

    def _with_script(self, finding: Finding) -> Finding:
        return with_script(self._trials.pool, finding) if self._scripts else finding

    def _located(self, backend: str) -> str:
        """What a GPU gets right says nothing about a bug that was seen on the CPU."""
        return self._trials.pool.located(backend)

    def _applies(self, entry: KnownFinding | KnownCase, backend: str) -> bool:
        torch = self._trials.pool.availability(backend).environment.get("torch")
        return torch is not None and applies(entry, torch)

    def _replay(self, entry: KnownFinding) -> Finding | None:
        stage, stored = entry.signature.stage, _as_finding(entry)
        verdict = (
            self._trials.verdict(Compare(entry.case, stage))
            if self._trials.batches(stage)
            else None
        )
        if not (verdict and diff_showing(verdict, entry.signature.kind)):  # that would be news
            verdict = self._trials.alone(entry.case, stage)
        diff, error = diff_showing(verdict, entry.signature.kind), entry.signature.error
        if diff and (not error or are_alike(error, diff.actual, least=REWORDED)):
            found = replace(stored, severity=diff.severity, kinds=verdict.kinds, diff=diff)
            found = replace(found, pictures=verdict.pictures, emulated=verdict.emulated)
            return self._with_script(found)
        if verdict.status == Status.MATCH and self._located(stored.stage) == stored.stage:
            return replace(stored, state="fixed", emulated=verdict.emulated)
        return None

    def _expectations(self, case: Case, backend: str) -> list[KnownCase]:
        entries = self._cases.get(case.id, ())
        names = {backend, self._located(backend)} if entries else set()
        found = [e for e in entries if names.intersection(e.backends) and self._applies(e, backend)]
        return [entry for entry in found if entry.results] or found  # the older form says less


def _other_outcome(entry: KnownCase, row: Verdict) -> str:
    if {diff.kind for diff in row.diffs} <= set(entry.kinds):
        diff = next(iter(uncovered(row.diffs, entry.results)), row.diffs[0])
        return f"it expects other wrong results than the {diff}"
    return f"it expects {join_kinds(entry.kinds)}, and not {row.kinds}"


def _as_finding(entry: KnownFinding) -> Finding:
    """Before its case has been replayed."""
    stage, kind = entry.signature.stage, entry.signature.kind
    finding = Finding(
        entry.id, "known", stage, severity_of(kind), str(kind), entry.note, entry.case
    )
    finding = replace(finding, upstream=entry.upstream, duplicate_of=entry.duplicate_of)
    return replace(
        finding, signature=entry.signature, ablation=entry.ablation, location=entry.location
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
