"""An earlier run as this one's starting point: what to replay, and what counts as known."""

import heapq
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from harness.campaign.bisection import Health, health_of
from harness.campaign.execution import Replays
from harness.campaign.nightly.changes import Earlier, shard_number, statistics_of
from harness.errors import InputError
from harness.protocol.names import BackendName, stages_through
from harness.protocol.preload import Preload
from harness.protocol.verdict import Kind, Status
from harness.runner.pool import Pool
from harness.runner.supervise import Limits
from harness.runner.trust import Trust
from harness.store.finding import Finding, Standing, symptom_of
from harness.store.folder import Store, load_run
from harness.store.known import Known, KnownCase, KnownFinding, applies
from harness.store.known_entries import entries_for
from harness.store.options import Options
from harness.store.records import Entry, Record
from harness.store.run import Run
from harness.triage.deadlines import Deadline

_PASSING_CASES = 50  # for each backend
_ROWS_OF_A_FINDING = 8  # where it has no minimal case to stand for them


class Baseline:
    def __init__(self, options: Options, trust: Trust) -> None:
        assert options.baseline is not None
        self._options, self._trust = options, trust
        self._run = load_run(Path(options.baseline))
        self.earlier = Earlier(self._run)
        self.statistics = statistics_of(self._run, Path(options.baseline))

    def added_to(self, known: Known) -> Known:
        """Of the shipped entries, only those stay that could have held for the baseline too."""
        entries: list[KnownFinding | KnownCase] = [*known.findings, *known.cases]
        if self._options.findings.known is None:
            entries = [entry for entry in entries if self._agrees_with(entry)]
        try:
            # Its untriaged rows are known only if this run does not get to reduce them either.
            waiting = {finding.lasting_id for finding in self.earlier.untriaged.values()}
            entries += [
                replace(entry, torch="")
                for entry in (*entries_for(self._run), *self._stored_cases())
                if not (isinstance(entry, KnownCase) and entry.finding in waiting)
            ]
        except ValueError as error:
            raise InputError(f"{self._options.baseline}: {error}") from None
        return Known(
            tuple(entry for entry in entries if isinstance(entry, KnownFinding)),
            tuple(entry for entry in entries if isinstance(entry, KnownCase)),
        )

    def _agrees_with(self, entry: KnownFinding | KnownCase) -> bool:
        name, stage = (
            (entry.finding, entry.stage)
            if isinstance(entry, KnownCase)
            else (entry.id, entry.signature.stage)
        )
        old = self._run.findings.get(name)
        return applies(entry, self._run.torch_for(stage)) and not (old and old.state == "fixed")

    def _stored_cases(self) -> Iterator[KnownCase]:
        for f in self.earlier.unfixed:
            if f.case:
                kinds, backends = tuple(map(Kind, f.kinds.split("+"))), self.earlier.backends_of(f)
                yield KnownCase(
                    f.case.id, f.lasting_id, backends, kinds, f.stage, "", f.explanation, f.upstream
                )

    def replays(self, backends: Sequence[str]) -> tuple[Replays, Replays]:
        """The cases of its findings, and a sample of those that matched."""
        failing: dict[str, dict[str, Entry]] = defaultdict(dict)
        for finding in self.earlier.unfixed:
            if self._options.selection.owns(shard_number(finding)):
                for entry, backend in self._cases_of(finding):
                    failing[backend][entry.case.id] = entry
        return (
            {name: self._runnable(list(failing[name].values())) for name in backends},
            {name: self._runnable(self._sample(name)) for name in backends},
        )

    def _cases_of(self, finding: Finding) -> list[tuple[Entry, str]]:
        rows, own = self.earlier.rows[finding.id], []
        if finding.case and (finding.data or not rows):
            entry = self._run.entries.get(finding.case.id, Entry(finding.case))
            own = [(entry, backend) for backend in self.earlier.backends_of(finding)]
        if own and finding.ablation:
            return own
        cases = list(dict.fromkeys(case_id for case_id, _ in rows))
        chosen = set(cases if finding.is_untriaged else cases[:_ROWS_OF_A_FINDING])
        return own + [
            (self._run.entries[name], backend) for name, backend in rows if name in chosen
        ]

    def _sample(self, backend: str) -> list[Entry]:
        matched = (
            case_id
            for (case_id, of), verdict in self._run.verdicts.items()
            if of == backend and verdict.status == Status.MATCH
        )
        chosen = heapq.nsmallest(_PASSING_CASES, matched)
        return [
            self._run.entries[case_id]
            for at, case_id in enumerate(chosen)
            if self._options.selection.owns(at)
        ]

    def _runnable(self, entries: Sequence[Entry]) -> list[Entry]:
        cases = ((entry, self._trust.case(entry.case)) for entry in entries)
        return [replace(entry, case=case) for entry, case in cases if case]

    def conclude(self, store: Store, deadline: Deadline) -> None:
        for finding in list(self.earlier.restated(store.run)):
            store.add(Record(finding=finding))
        undated = [f for f in store.run.listed_findings() if f.state == "new" and not f.standing]
        limits = Limits(self._options.workers.timeout, self._options.workers.memory)
        with Pool(
            self._options.workers.jobs, limits, self._interpreters(store.run), preload=self._preload
        ) as pool:

            def dated(finding: Finding) -> Finding:
                in_time = not deadline.has_passed
                return replace(
                    finding, standing=self._standing(pool, finding, store.run) if in_time else ""
                )

            for finding in pool.each(dated, undated):
                store.add(Record(finding=finding))

    @property
    def _preload(self) -> Preload:
        """What the baseline loaded, if we may. So a bug that a new `--import` brings is a regression."""
        then = self._run.header.options.workers.preload
        return then if self._trust.knows(then) else Preload()

    def _interpreters(self, current: Run) -> list[str]:
        return [f"{name}={python}" for name in current.backends if (python := self._python(name))]

    def _python(self, backend: str) -> str:
        python = self._run.backends[backend].python if backend in self._run.backends else ""
        return python if self._trust.python(python) and os.access(python, os.X_OK) else ""

    def _standing(self, pool: Pool, finding: Finding, current: Run) -> Standing:
        """What the baseline's environment makes of a new finding's case, if it is still as it was."""
        backend = next(
            (
                name
                for name in current.backends
                if finding.stage in stages_through(name) and self._python(name)
            ),
            None,
        )
        if backend is None or finding.case is None or finding.diff is None:
            return ""
        if finding.case.custom_ops or (
            self._run.header.options.workers.preload and not self._preload
        ):
            return ""  # the user's code is not as it was then
        same_place = self._python(backend) == current.backends[backend].python
        if same_place and BackendName.parse(finding.stage).is_custom:
            return ""  # its code may have changed under the same name
        try:
            if pool.availability(finding.stage).environment.get("torch") != self._run.build_for(
                backend
            ):
                return ""
        except InputError:
            return ""
        health, _ = health_of(pool, finding.case, finding.stage, symptom_of(finding.diff))
        standings: dict[Health, Standing] = {Health.GOOD: "regression", Health.BAD: "newly found"}
        return standings.get(health, "")
