"""An earlier run as this one's starting point: what to replay, and what counts as known."""

import contextlib
import heapq
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from harness.campaign.execution import Replays
from harness.campaign.nightly.changes import Earlier, shard_number, statistics_of
from harness.campaign.plan import open_pool
from harness.errors import InputError
from harness.ir.case import Case
from harness.protocol.messages import Availability
from harness.protocol.names import BackendName, stages_through
from harness.protocol.verdict import Kind, Status
from harness.runner.trust import Trust
from harness.store.finding import Finding
from harness.store.folder import Store, load_run
from harness.store.known import Known, KnownCase, KnownFinding, applies
from harness.store.known_entries import entries_for
from harness.store.options import Options
from harness.store.records import Entry, Record
from harness.triage.good_build import GoodBuild
from harness.triage.trials import Trials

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

    def conclude(self, store: Store, known: Known) -> None:
        """`known` is as the user gave it, without the baseline's findings."""
        run, named = store.run, known if self._options.findings.known else Known()
        accepted = {*(e.id for e in named.findings), *(e.finding for e in named.cases)}
        for finding in list(self.earlier.restated(run, accepted)):
            store.add(Record(finding=finding))
        if self._options.findings.against:  # then only that build says what is old
            return
        unchanged = [name for name, found in run.backends.items() if self._is_unchanged(found)]
        stages = {
            s
            for name in unchanged
            for s in stages_through(name)
            if not BackendName.parse(s).is_custom
        }
        for finding in run.listed_findings():
            is_ours = finding.case and finding.case.custom_ops
            if (
                finding.state == "new"
                and not finding.standing
                and finding.stage in stages
                and not is_ours
            ):
                store.add(Record(finding=replace(finding, standing="newly found")))

    @contextlib.contextmanager
    def good_build(self, backends: Sequence[Availability]) -> Iterator[GoodBuild]:
        """The baseline's environment, for each backend whose own is another now."""
        pythons = {a.backend: self._python(a.backend) for a in backends if self._has_changed(a)}
        chosen = tuple(f"{name}={python}" for name, python in pythons.items())
        then = self._run.header.options.workers
        workers = replace(
            self._options.workers,
            python=chosen,
            scheduler=None,
            imports=then.imports,
            op_files=then.op_files,
        )

        def takes(case: Case, backend: str) -> bool:
            if (
                backend not in pythons or case.custom_ops
            ):  # the user's ops are not as they were then
                return False
            try:
                return pool.availability(backend).environment.get("torch") == self._run.build_for(
                    backend
                )
            except InputError:
                return False

        with open_pool(workers) as pool:
            yield GoodBuild(Trials(pool, batch=workers.batch), takes)

    def _python(self, backend: str) -> str:
        """The baseline's interpreter, if it is still there and we may run what it loaded."""
        python = self._run.backends[backend].python if backend in self._run.backends else ""
        preload = self._run.header.options.workers.preload
        is_trusted = self._trust.python(python) and (not preload or self._trust.knows(preload))
        return python if is_trusted and os.access(python, os.X_OK) else ""

    def _is_unchanged(self, now: Availability) -> bool:
        then = (
            self._python(now.backend),
            self._run.build_for(now.backend),
            self._run.header.options.workers.preload,
        )
        return then == (now.python, now.environment.get("torch"), self._options.workers.preload)

    def _has_changed(self, now: Availability) -> bool:
        """Someone's own backend may have changed under the same name, in the same environment."""
        python = self._python(now.backend)
        is_overwritten = python == now.python and BackendName.parse(now.backend).is_custom
        return bool(python) and not (is_overwritten or self._is_unchanged(now))
