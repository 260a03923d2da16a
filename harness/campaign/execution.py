"""A whole run: cases through the backends, then triage, with every step recorded."""

import itertools
import math
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Protocol

from harness.campaign import plan
from harness.model.errors import InputError
from harness.model.messages import Job
from harness.model.records import Ending, Entry, Options, Record
from harness.model.verdict import Verdict
from harness.runner.pool import Pool
from harness.runner.store import Store, require_unused
from harness.runner.supervise import Limits
from harness.triage.known import Known, known_for
from harness.triage.session import Triage

_LEAST_TRIAGE_SECONDS = 300
_TRIAGE_FACTOR = 3
_ROUNDS = 4  # of generating and triage, in a run with a budget
_CHUNK = 8


class Watcher(Protocol):
    def stage(self, text: str, total: int | None = None) -> None: ...
    def row(self, verdict: Verdict) -> None: ...
    def say(self, text: str) -> None: ...


def open_pool(options: Options) -> Pool:
    return Pool(options.jobs, Limits(options.timeout, options.memory), options.python)


def execute_run(options: Options, out: Path | None, watcher: Watcher) -> Store:
    """Bad input raises before the run folder exists. An interrupt ends the run in good order."""
    started = time.monotonic()
    if out:
        require_unused(out)
    known, files = known_for(options.known), plan.read_files(options)
    with open_pool(options) as pool:
        watcher.stage("loading the cases")
        entries = plan.file_entries(pool, files, options)
        watcher.stage("warming up the backends")
        backends = plan.open_backends(pool, options.backends)
        if options.python and all("could not start a worker" in b.missing for b in backends):
            raise InputError(backends[0].missing)
        store = Store(out, options)
        for availability in backends:
            store.add(Record(backend=availability))
        execution = _Execution(pool, store, known, watcher, started)
        interrupted = False
        try:
            execution.run(entries)
        except KeyboardInterrupt:
            interrupted = True
    seconds = round(time.monotonic() - started, 1)
    store.add(Record(ending=Ending(seconds, round(execution.triage_seconds, 1), interrupted)))
    store.close()
    return store


class _Execution:
    def __init__(
        self, pool: Pool, store: Store, known: Known, watcher: Watcher, started: float
    ) -> None:
        self._pool, self._store, self._watcher, self._started = pool, store, watcher, started
        self._options = store.run.header.options
        self._triage = Triage(pool, store, known, watcher.say)
        # A default backend that is missing is mentioned once. A named one gets its skipped rows.
        available = store.run.backends.items()
        self._backends = [name for name, a in available if self._options.backends or not a.missing]
        self.triage_seconds = 0.0

    def run(self, files: list[Entry]) -> None:
        options = self._options
        entries = itertools.chain(files, plan.generated_entries(options))
        if options.budget is not None and not all(
            a.missing for a in self._store.run.backends.values()
        ):
            self._within(options.budget, entries)
        else:
            count = len(files) + (plan.generated_count(options) or 0)
            self._watcher.stage("running", count * len(self._backends))
            self._execute(itertools.islice(entries, count), math.inf)
            allowed = max(
                _LEAST_TRIAGE_SECONDS, _TRIAGE_FACTOR * (time.monotonic() - self._started)
            )
            deadline = time.monotonic() + (
                allowed if options.triage_budget is None else options.triage_budget
            )
            self._explain(deadline, last=True)
        self._triage.finish()

    def _within(self, budget: float, entries: Iterator[Entry]) -> None:
        """Generating and triage take turns, and each gets the time that the other does not need."""
        end = self._started + budget
        margin = min(15.0, budget / 20)  # for the scripts and reports
        while (left := end - margin - time.monotonic()) > 0 or not self._store.run.verdicts:
            turn = left if left < 1.5 * budget / _ROUNDS else budget / _ROUNDS
            last = turn == left
            began = time.monotonic()
            share = 0.1 if self._triage.is_behind else 0.45 if self._options.triage else 0.9
            self._watcher.stage(f"running, {max(left, 0):.0f} s left")
            more = self._execute(entries, began + turn * share)
            self._explain(
                began + turn if more else end - margin,
                last=not more or (last and left < budget / 8),
            )
            if not more or left < budget / 20:
                return

    def _execute(self, entries: Iterable[Entry], deadline: float) -> bool:
        """Whether there are cases left. A case that has been started runs on every backend."""
        more = False

        def jobs() -> Iterator[Job]:
            nonlocal more
            source = iter(entries)
            # Backend by backend, so that one's compiled kernels are in the cache for the next.
            while chunk := list(itertools.islice(source, _CHUNK if deadline == math.inf else 2)):
                for entry in chunk:
                    self._store.add(Record(entry=entry))
                yield from (Job(e.case, backend) for backend in self._backends for e in chunk)
                if more := time.monotonic() > deadline:
                    return

        for verdict in self._pool.each(self._pool.execute, jobs()):
            self._store.add(Record(verdict=verdict))
            self._triage.note(verdict)
            self._watcher.row(verdict)
        return more

    def _explain(self, deadline: float, *, last: bool) -> None:
        options, triage, began = self._options, self._triage, time.monotonic()
        try:
            if rows := len(self._store.run.unassigned):
                self._watcher.stage(f"triage of {rows} divergent rows")
            # The shipped file is long, and a short run should not pay for all of it.
            if options.known or options.budget is not None:
                triage.replay_known(deadline if options.budget is not None else math.inf)
            triage.recognise()
            if options.triage:
                triage.investigate(deadline)
                triage.bisect(deadline)
            if options.triage and options.budget is not None and not last:
                triage.sample_known(min(deadline, time.monotonic() + options.budget / 40))
        finally:
            self.triage_seconds += time.monotonic() - began
