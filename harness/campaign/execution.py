"""A whole run: cases through the backends, then triage, with every step recorded."""

import itertools
import math
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Protocol

from harness.campaign import plan
from harness.campaign.steering import Steering
from harness.campaign.tasks import BATCH_SIZE, Task, batch_size, everywhere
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
_ROUNDS = 6  # of generating and triage, in a run with a budget
_LEAST_TURN_SECONDS = 60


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
    next(plan.generated_entries(options), None)  # raises if no case can have what was asked for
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
        self._batching = [name for name, a in available if a.batches and self._options.batch]
        self.triage_seconds = 0.0

    def run(self, files: list[Entry]) -> None:
        options, count = self._options, plan.generated_count(self._options)
        end = math.inf if options.budget is None else self._started + options.budget
        self._watcher.stage(
            "running", (len(files) + count) * len(self._backends) if count is not None else None
        )
        generated = plan.generated_entries(options) if count else ()
        size = batch_size(count or 0, self._pool.jobs)
        tasks = itertools.chain(
            everywhere(generated, self._backends, self._batching, size),
            everywhere(files, self._backends, (), BATCH_SIZE),
        )
        self._execute(itertools.takewhile(lambda _: time.monotonic() < end, tasks))
        if count is None:
            self._explore(end)
        else:
            allowed = max(
                _LEAST_TRIAGE_SECONDS, _TRIAGE_FACTOR * (time.monotonic() - self._started)
            )
            deadline = min(end, time.monotonic() + (options.triage_budget or allowed))
            self._explain(deadline, deadline)
        self._triage.finish()

    def _explore(self, end: float) -> None:
        """Generating and triage take turns, and the first gets the time that the second leaves."""
        options, triage = self._options, self._triage
        usable = [name for name in self._backends if not self._store.run.backends[name].missing]
        steering = Steering(
            usable, lambda: plan.generated_entries(options), triage.keys, self._batching
        )
        budget = end - self._started
        end -= min(20.0, budget / 20)  # for the last scripts, and the reports
        while usable:
            began = time.monotonic()
            turn = min(end - began, max(budget / _ROUNDS, _LEAST_TURN_SECONDS))
            share = 0.2 if triage.is_behind else 0.5 if options.triage else 0.85
            self._watcher.stage(f"running, {max(end - began, 0):.0f} s left")
            self._execute(steering.tasks(began + turn * share), steering.note)
            self._explain(began + turn, end)
            if end - time.monotonic() < min(20.0, budget / 10):
                return

    def _execute(
        self, tasks: Iterable[Task], note: Callable[[Verdict], None] = lambda _: None
    ) -> None:
        def jobs() -> Iterator[list[Job]]:
            for task in tasks:
                for entry in task.entries:
                    if entry.case.id not in self._store.run.entries:
                        self._store.add(Record(entry=entry))
                yield [Job(entry.case, task.backend) for entry in task.entries]

        for verdict in itertools.chain.from_iterable(self._pool.each(self._pool.verdicts, jobs())):
            self._store.add(Record(verdict=verdict))
            self._triage.note(verdict)
            self._watcher.row(verdict)
            note(verdict)

    def _explain(self, pause: float, deadline: float) -> None:
        options, triage, began = self._options, self._triage, time.monotonic()
        try:
            if rows := len(self._store.run.unassigned):
                self._watcher.stage(f"triage of {rows} divergent rows")
            triage.recognise()
            if options.triage:
                triage.investigate(pause, deadline)
            # The shipped file is long, and a short run should not pay for all of it.
            if options.known or options.budget is not None:
                triage.replay_known(math.inf if options.known else pause)
            if options.triage:
                triage.bisect(
                    pause
                    if options.budget is None
                    else min(pause, time.monotonic() + options.budget / 60)
                )
            if options.triage and options.budget is not None:
                triage.sample_known(min(pause, time.monotonic() + options.budget / 60))
        finally:
            self.triage_seconds += time.monotonic() - began
