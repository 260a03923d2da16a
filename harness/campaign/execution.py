"""The work of a run that has its folder: cases through the backends, then triage."""

import itertools
import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Protocol

from harness.campaign import plan
from harness.campaign.steering import Steering
from harness.campaign.tasks import BATCH_SIZE, Batcher, Task, batch_size
from harness.errors import DISK_FULL, StridediffError
from harness.protocol.messages import Job
from harness.protocol.verdict import Verdict
from harness.runner.pool import Pool
from harness.runner.trust import vouch_for
from harness.store.folder import RESUME_ADVICE, Store
from harness.store.records import Entry, Record
from harness.triage.known import Known
from harness.triage.session import Triage

_LEAST_TRIAGE_SECONDS = 300
_TRIAGE_FACTOR = 3
_ROUNDS = 6  # of generating and triage, in a run with a budget
_LEAST_TURN_SECONDS = 60
_CLOCK_SECONDS = 5
_SAMPLE_SHARE = 0.1  # of a budget, for the baseline's passing cases

Replays = Mapping[str, Sequence[Entry]]  # by backend


class Watcher(Protocol):
    def stage(self, text: str, total: int | None = None) -> None: ...
    def row(self, verdict: Verdict) -> None: ...
    def say(self, text: str) -> None: ...


class Execution:
    def __init__(
        self, pool: Pool, store: Store, known: Known, watcher: Watcher, started: float
    ) -> None:
        self._pool, self._store, self._watcher, self._started = pool, store, watcher, started
        self._run, self._options = store.run, store.run.header.options
        self._end = started + (self._options.budget or math.inf)
        self._triage = Triage(pool, store, known, watcher.say)
        # A default backend that is missing is mentioned once. A named one gets its skipped rows.
        available = self._run.backends.items()
        self.backends = [name for name, a in available if self._options.backends or not a.missing]
        self._batching = [name for name, a in available if a.batches and self._options.batch]
        self._batcher = Batcher(self._run, self._batching)
        self.triage_seconds = 0.0

    def replay(self, findings: Replays, passing: Replays) -> None:
        """The baseline's cases. Its findings get all the time that they need."""
        self._watcher.stage("replaying the baseline")
        end = time.monotonic() + _SAMPLE_SHARE * (self._options.budget or math.inf)
        for replays, deadline in ((findings, math.inf), (passing, end)):
            lanes = [self._batcher.tasks(backend, entries) for backend, entries in replays.items()]
            self._execute(filter(None, itertools.chain(*itertools.zip_longest(*lanes))), deadline)

    def note_earlier_rows(self) -> None:
        for verdict in list(self._run.verdicts.values()):
            self._triage.note(verdict)

    def run(self, files: list[Entry]) -> None:
        options, count = self._options, plan.generated_count(self._options)
        share = math.ceil((count or 0) / options.shards)
        total = None if count is None else (len(files) + share) * len(self.backends)
        self._watcher.stage("running", total)
        generated = plan.generated_entries(options) if count else ()
        # A batch cannot be cut short, so it must be small beside a budget.
        size = int(
            min(batch_size(share, self._pool.jobs), max(1, (options.budget or math.inf) / 10))
        )
        tasks = itertools.chain(
            self._batcher.everywhere(files, self.backends, BATCH_SIZE),
            self._batcher.everywhere(generated, self.backends, size),
        )
        self._execute(tasks, self._end)
        if count is None:
            self._explore()
            self._triage.finish()
        else:
            self.triage_all()

    def triage_all(self) -> None:
        allowed = max(_LEAST_TRIAGE_SECONDS, _TRIAGE_FACTOR * (time.monotonic() - self._started))
        deadline = min(self._end, time.monotonic() + (self._options.triage_budget or allowed))
        self._explain(deadline, deadline)
        self._triage.finish()

    def _explore(self) -> None:
        """Generating and triage take turns, and the first gets the time that the second leaves."""
        options, triage = self._options, self._triage
        usable = [name for name in self.backends if not self._run.backends[name].missing]
        steering = Steering(usable, self._unseen_entries, triage.keys, self._batching)
        budget = self._end - self._started
        end = self._end - min(20.0, budget / 20)  # for the last scripts, and the reports
        while usable:
            began = time.monotonic()
            turn = min(end - began, max(budget / _ROUNDS, _LEAST_TURN_SECONDS))
            share = 0.2 if triage.is_behind else 0.5 if options.triage else 0.85
            self._watcher.stage(f"running, {max(end - began, 0):.0f} s left")
            self._execute(steering.tasks(began + turn * share), note=steering.note)
            self._explain(began + turn, end)
            if end - time.monotonic() < min(20.0, budget / 10):
                return

    def _unseen_entries(self, backend: str) -> Iterator[Entry]:
        done = (self._run.entries[case_id] for case_id, of in self._run.verdicts if of == backend)
        indices = (e.index for e in done if e.seed == self._options.seed and e.index is not None)
        return plan.generated_entries(self._options, max(indices, default=-1) + 1)

    def _execute(
        self,
        tasks: Iterable[Task],
        deadline: float = math.inf,
        note: Callable[[Verdict], None] = lambda _: None,
    ) -> None:
        def jobs() -> Iterator[list[Job]]:
            for task in itertools.takewhile(lambda _: time.monotonic() < deadline, tasks):
                for entry in task.entries:
                    if entry.case.id not in self._run.entries:
                        self._record(Record(entry=entry))
                yield [Job(entry.case, task.backend) for entry in task.entries]

        for verdict in itertools.chain.from_iterable(self._pool.each(self._pool.verdicts, jobs())):
            if verdict.reason == DISK_FULL:
                raise StridediffError(f"{verdict.backend}: {DISK_FULL}; {RESUME_ADVICE}")
            self._record(Record(verdict=verdict))
            self._triage.note(verdict)
            self._watcher.row(verdict)
            note(verdict)

    def _record(self, record: Record) -> None:
        vouch_for(record)
        self._store.add(record)
        self._tick()

    def _tick(self) -> None:
        if (used := time.monotonic() - self._started) > self._run.clock + _CLOCK_SECONDS:
            self._store.add(Record(clock=round(used, 1)))

    def _explain(self, pause: float, deadline: float) -> None:
        options, triage, began = self._options, self._triage, time.monotonic()

        def briefly() -> float:
            return min(pause, time.monotonic() + (options.budget or math.inf) / 60)

        try:
            if rows := len(self._run.unassigned):
                self._watcher.stage(f"triage of {rows} divergent rows")
            triage.recognise()
            if options.triage:
                triage.investigate(pause, deadline)
            # The shipped file is long, and a short run should not pay for all of it.
            if options.known or options.budget is not None:
                triage.replay_known(math.inf if options.known else briefly())
            if options.triage:
                triage.bisect(briefly())
            if options.triage and options.budget is not None:
                triage.sample_known(briefly())
            self._tick()
        finally:
            self.triage_seconds += time.monotonic() - began
