"""Triage of one run: which rows to shrink, in what order, and within what time."""

import contextlib
import itertools
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from harness.ir.case import FileCase, GeneratedCase
from harness.protocol.names import BackendName, stages_through
from harness.protocol.verdict import Status, Verdict
from harness.runner.pool import Pool
from harness.store.finding import Assignment, Finding, Key, symptom_of, unshrunk_finding
from harness.store.folder import Store
from harness.store.records import Record
from harness.triage import files
from harness.triage.claims import MOST_FINDINGS, Lead, key_of
from harness.triage.cures import could_have
from harness.triage.investigate import investigate
from harness.triage.known import Known
from harness.triage.locate import culprit
from harness.triage.probe import OutOfTimeError, Probe, Target
from harness.triage.recognise import Recogniser
from harness.triage.scripts import with_script, with_tried_script

_SCRIPT_SECONDS = 6  # to run one repro script


class Group(NamedTuple):
    """Rows that look alike."""

    severity: int
    stages: int
    backend: str
    symptom: str


@dataclass(frozen=True, slots=True)
class Attempt:
    group: Group
    lead: Lead
    finding: Finding | None = None
    finished: bool = False


def _group_of(lead: Lead) -> Group:
    diff, backend = lead.unexplained[0][1].worst, lead.row.backend
    assert diff is not None
    return Group(
        diff.severity.rank, len(BackendName.parse(backend).stages), backend, symptom_of(diff)
    )


class Triage:
    def __init__(self, pool: Pool, store: Store, known: Known, tell: Callable[[str], None]) -> None:
        self._pool, self._store, self._run, self._tell = pool, store, store.run, tell
        self._probe = Probe(pool, batch=store.run.header.options.batch)
        self._recogniser = Recogniser(self._probe, known, store.add)
        self._claims = self._recogniser.claims
        self._leads: list[Lead] = []
        self._busy: set[Group] = set()
        self._spent: dict[Group, float] = defaultdict(float)
        # Counting turns, and not seconds, keeps a run without a budget the same every time.
        self._is_timed = store.run.header.options.budget is not None
        self._examined: set[tuple[str, str]] = set()
        self._bisected: set[str] = set()
        self._sampled: set[tuple[str, str]] = set()
        for finding in self._run.findings.values():  # of a run that is being resumed
            if finding.state == "new" and finding.cure:
                self._claims.findings[finding.id] = finding

    @property
    def is_behind(self) -> bool:
        """Whether rows are waiting to be shrunk."""
        return bool(self._leads) and self._run.header.options.triage

    def keys(self) -> list[Key]:
        """Of the findings that a generated case could run into."""
        return [key_of(f) for f in list(self._claims.findings.values()) if f.state != "fixed"]

    def replay_known(self, deadline: float) -> None:
        """Finds the entries that are fixed, among those that this run's backends could meet."""
        running = [name for name, found in self._run.backends.items() if not found.missing]
        stages = {stage for name in running for stage in stages_through(name)}
        names = itertools.takewhile(
            lambda _: time.monotonic() < deadline, self._recogniser.entries_at(stages)
        )
        list(self._pool.each(self._recogniser.replay, names))

    def note(self, row: Verdict) -> None:
        """Called with each verdict of the run as it arrives."""
        if row.status == Status.MATCH:
            self._recogniser.note_match(self._run.entries[row.case_id].case, row)
        if row.diffs or (row.executed and not self._is_timed):
            self._probe.remember(row)

    def recognise(self) -> None:
        """Confirms the new divergent rows, and assigns those of the findings that we have."""
        rows = [v for v in self._run.unassigned if (v.case_id, v.backend) not in self._examined]
        self._examined.update((row.case_id, row.backend) for row in rows)
        self._probe.deadline = math.inf
        examined = self._pool.each(
            lambda row: self._recogniser.examine(self._run.entries[row.case_id].case, row), rows
        )
        self._leads += filter(None, examined)

    def investigate(self, pause: float, deadline: float) -> None:
        """Starts to shrink what is unexplained until `pause`, and gives up at `deadline`."""
        self._probe.deadline = deadline
        with contextlib.suppress(OutOfTimeError):
            of_files = [lead for lead in self._leads if not lead.unexplained]
            for lead, finding in self._pool.each(self._investigate_file, of_files):
                self._leads.remove(lead)
                self._close(replace(lead, findings=(self._add(finding),)))
            while self._leads and time.monotonic() < min(pause, self._probe.deadline):
                width = min(self._pool.jobs, 8) if self._is_timed else 1
                for attempt in self._pool.each(self._shrink, self._turns(pause, deadline), width):
                    self._conclude(attempt)
        self._probe.deadline, self._probe.lookahead = math.inf, self._pool.jobs
        self._merge()
        unwritten = [f for f in self._run.listed_findings() if f.state == "new" and not f.script]
        for finding in self._pool.each(lambda f: with_tried_script(self._pool, f), unwritten):
            self._store.add(Record(finding=finding))

    def bisect(self, deadline: float) -> None:
        """Names the passes and lowerings at fault, for as long as there is time."""
        self._probe.deadline = deadline
        wanted = [
            f
            for f in self._run.listed_findings()
            if f.state == "new" and f.key and f.id not in self._bisected
        ]
        with contextlib.suppress(OutOfTimeError):
            for finding in self._pool.each(self._located, wanted):
                self._bisected.add(finding.id)
                self._store.add(Record(finding=finding))

    def sample_known(self, deadline: float) -> None:
        """Shrinks a row of each known finding in turn, in case a new bug hides behind its cure."""
        self._probe.deadline = deadline
        rows = [
            [row for row in rows if row not in self._sampled]
            for name, rows in self._run.rows_by_finding().items()
            if self._run.findings[name].state == "known" and self._run.findings[name].cure
        ]
        with contextlib.suppress(OutOfTimeError):
            for row in filter(None, itertools.chain(*itertools.zip_longest(*rows))):
                self._sampled.add(row)
                case = self._run.entries[row[0]].case
                assert isinstance(case, GeneratedCase)
                finding = investigate(self._probe, case, self._run.verdicts[row], lambda _: None)
                if finding and not self._same_needs(finding):
                    self._assign(row, (self._add(finding), *self._run.assignments[row]))

    def finish(self) -> None:
        """Every row that is still open gets a finding that says that it was not shrunk."""
        for lead in sorted(self._leads, key=lambda lead: (lead.row.case_id, lead.row.backend)):
            finding = files.left_unshrunk(self._run.entries[lead.row.case_id].case, lead)
            if finding.id not in self._run.findings:
                self._store.add(Record(finding=with_script(self._pool, finding)))
            self._close(replace(lead, findings=(*lead.findings, finding.id)), by_cure=False)
        self._leads = []

    def _investigate_file(self, lead: Lead) -> tuple[Lead, Finding]:
        case = self._run.entries[lead.row.case_id].case
        assert isinstance(case, FileCase)
        return lead, files.investigate_file(self._probe, case, lead.row)

    def _turns(self, pause: float, deadline: float) -> Iterator[Attempt]:
        """The groups of lookalikes take turns, and each offers its shortest case."""
        while True:
            unwritten = sum(
                f.state == "new" and not f.script
                for f in list(self._run.findings.values())
                if f.id in self._claims.findings
            )
            self._probe.deadline = (
                deadline - _SCRIPT_SECONDS * unwritten / self._pool.jobs * self._is_timed
            )
            groups: dict[Group, list[Lead]] = defaultdict(list)
            for lead in self._leads:
                groups[_group_of(lead)].append(lead)
            free = groups.keys() - self._busy
            if not free or time.monotonic() > min(pause, self._probe.deadline):
                return
            group = min(free, key=self._usage)
            self._busy.add(group)
            self._probe.lookahead = (
                max(1, self._pool.jobs // len(groups)) if self._is_timed else self._pool.jobs
            )
            lead = min(
                groups[group],
                key=lambda lead: (len(lead.unexplained[0][0].program.lines), lead.row.case_id),
            )
            self._tell(
                f"shrinking {lead.row.case_id} on {lead.row.backend}; {len(self._leads)} rows to go"
            )
            yield Attempt(group, lead)

    def _usage(self, group: Group) -> tuple[float, Group]:
        share = BackendName.parse(group.backend).registration.share if self._is_timed else 1
        return self._spent[group] * (1 + group.severity) / share, group

    def _shrink(self, attempt: Attempt) -> Attempt:
        began = time.monotonic()
        try:
            case, verdict = self._claims.without_known(*attempt.lead.unexplained[0])
            finding = investigate(self._probe, case, verdict, lambda c: self._familiar(c, verdict))
            return replace(attempt, finding=finding, finished=True)
        except OutOfTimeError:
            return attempt
        except (ValueError, LookupError, AssertionError) as error:
            # The fault is ours, and not worth the night's run.
            row = attempt.lead.row
            self._store.add(Record(fault=f"{row.case_id} on {row.backend}: {error!r:.200}"))
            return replace(
                attempt, finding=unshrunk_finding(*attempt.lead.unexplained[0]), finished=True
            )
        finally:
            self._spent[attempt.group] += time.monotonic() - began if self._is_timed else 1

    def _conclude(self, attempt: Attempt) -> None:
        self._busy.discard(attempt.group)
        lead, finding = attempt.lead, attempt.finding
        if not attempt.finished:
            return
        names: tuple[str, ...] = ()  # no finding: it failed twice, and then did not
        deadline, self._probe.deadline = self._probe.deadline, math.inf  # the shrinking is paid for
        try:
            if finding and not finding.key:
                names = (self._add(finding),)
            elif finding:
                owner = self._owner(finding)
                names = (self._add(owner),)
                self._offer(owner)
        finally:
            self._probe.deadline = deadline
        if lead in self._leads:  # no cure has reached it
            self._leads.remove(lead)
            self._close(replace(lead, findings=(*lead.findings, *names)), by_cure=False)

    def _owner(self, finding: Finding) -> Finding:
        """The finding that we have for this bug, or else `finding` itself."""
        for other in list(self._claims.findings.values()):
            if other.id == finding.id or self._claims.covers(other, finding):
                if other.state == "new" or self._recogniser.replay(other.id):
                    return self._claims.findings[other.id]
        return finding

    def _offer(self, finding: Finding) -> None:
        """Tries the finding's cure on the open rows."""
        fitting = [
            lead for lead in self._leads if could_have(key_of(finding), lead.unexplained[0][0])
        ]
        for old, new in list(
            self._pool.each(lambda lead: (lead, self._claims.settle(lead)), fitting)
        ):
            if new.unexplained and len(new.findings) < MOST_FINDINGS:
                self._leads[self._leads.index(old)] = new
            else:
                self._leads.remove(old)
                self._close(new, by_cure=not new.unexplained)

    def _familiar(self, case: GeneratedCase, row: Verdict) -> Finding | None:
        """The finding that explains all of a half-shrunk case."""
        assert row.worst is not None
        verdict = self._probe.verdict(case, Target.of(row.backend, row.worst))
        if not verdict.diffs:
            return None
        lead = self._claims.settle(Lead(row, ((case, verdict),)))
        return None if lead.unexplained else self._claims.findings[lead.findings[0]]

    def _same_needs(self, finding: Finding) -> bool:
        """Whether we have a finding with this one's key, or with the same ops and a cure that works."""
        return any(
            other.id == finding.id
            or (key_of(other).ops == key_of(finding).ops and self._claims.covers(other, finding))
            for other in list(self._claims.findings.values())
        )

    def _add(self, finding: Finding) -> str:
        old = self._run.findings.get(finding.id)
        if old is None or old.state == "fixed":  # the stored case is fixed, but not the bug
            self._store.add(Record(finding=finding))
            if finding.cure:
                self._claims.findings[finding.id] = finding
        return finding.id

    def _close(self, lead: Lead, *, by_cure: bool = True) -> None:
        self._assign((lead.row.case_id, lead.row.backend), lead.findings, by_cure=by_cure)

    def _assign(
        self, row: tuple[str, str], names: tuple[str, ...], *, by_cure: bool = True
    ) -> None:
        by_cure = by_cure and row not in self._run.shrunk_only
        self._store.add(Record(assignment=Assignment(*row, tuple(dict.fromkeys(names)), by_cure)))

    def _merge(self) -> None:
        """A finding that a later one would have claimed joins it, so order does not decide."""
        for name, finding in list(self._claims.findings.items()):
            if finding.state != "new":
                continue
            others = [
                f for f in self._claims.findings.values() if f.id != name and f.state == "new"
            ]
            if wider := next((f for f in others if self._claims.covers(f, finding)), None):
                del self._claims.findings[name]
                self._rename(name, wider.id)
            elif cause := next((f for f in others if self._claims.accounts_for(f, finding)), None):
                del self._claims.findings[name]
                self._rename(name, cause.id, by_cure=False)

    def _rename(self, old: str, new: str, *, by_cure: bool = True) -> None:
        def renamed(names: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(new if name == old else name for name in names)

        for row in self._run.rows_by_finding()[old]:
            self._assign(row, renamed(self._run.assignments[row]), by_cure=by_cure)
        self._leads = [replace(lead, findings=renamed(lead.findings)) for lead in self._leads]

    def _located(self, finding: Finding) -> Finding:
        assert finding.case is not None and finding.diff is not None
        found = culprit(self._probe, finding.case, Target.of(finding.stage, finding.diff))
        return replace(finding, location=found or finding.location)
