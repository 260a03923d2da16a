"""The work of a run that has its folder: cases through the backends, then triage."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Protocol

from harness.campaign.aiming import Aiming
from harness.campaign.budget import Budget
from harness.campaign.failed_calls import FailedCalls
from harness.campaign.generation import Generation
from harness.campaign.nightly.changes import Earlier
from harness.campaign.scheduler import Scheduler, Task
from harness.campaign.steering import Steering
from harness.errors import DISK_FULL, StridediffError
from harness.protocol.verdict import Verdict
from harness.protocol.warm_up import WARM_UPS
from harness.runner.pool import Pool
from harness.runner.trust import vouch_for
from harness.store.folder import RESUME_ADVICE, Store
from harness.store.known import Known
from harness.store.records import Entry, Record
from harness.triage.deadlines import NEVER, Deadline
from harness.triage.good_build import GoodBuild
from harness.triage.session import Triage

_CLOCK_SECONDS = 5

Replays = Mapping[str, Sequence[Entry]]  # by backend


class Watcher(Protocol):
    def stage(self, text: str, total: int | None = None) -> None: ...
    def row(self, verdict: Verdict) -> None: ...
    def say(self, text: str) -> None: ...


class Execution:
    def __init__(
        self,
        pool: Pool,
        store: Store,
        known: Known,
        watcher: Watcher,
        budget: Budget,
        earlier: Earlier | None = None,
        good: GoodBuild | None = None,
    ) -> None:
        self._pool, self._store, self._watcher, self._budget = pool, store, watcher, budget
        self._run, self._options = store.run, store.run.header.options
        self._scheduler = Scheduler(pool, store.run, self._record)
        self._triage = Triage(pool, store, known, budget, watcher.say, baseline=earlier, good=good)
        # A default backend that is missing is mentioned once. A named one gets its skipped rows.
        available = self._run.backends.items()
        self.backends = [name for name, a in available if self._options.backends or not a.missing]

    def replay(self, findings: Replays, passing: Replays) -> None:
        """The baseline's cases. Its findings get all the time that they need."""
        self._watcher.stage("replaying the baseline")
        for replays, deadline in ((findings, NEVER), (passing, self._budget.for_passing_cases())):
            queues = [itertools.product(entries, [backend]) for backend, entries in replays.items()]
            self._execute(filter(None, itertools.chain(*itertools.zip_longest(*queues))), deadline)

    def note_earlier_rows(self) -> None:
        for verdict in self._run.verdicts.values():
            self._triage.note(verdict)

    def run(
        self, files: list[Entry], generation: Generation, hints: Mapping[str, Sequence[str]]
    ) -> None:
        """`hints` has the ops that may lead to each changed function."""
        count, is_aimed = generation.count, self._run.changes is not None
        share = math.ceil((count or 0) / self._options.selection.shards)
        total = None if count is None else (len(files) + share) * len(self.backends)
        self._watcher.stage("running", total)
        failed_before = [row for row in self._run.verdicts if not self._run.has_done(*row)]
        cold = [name for name in self.backends if self._run.backends[name].warm_up_error]
        self._execute(itertools.product(map(Entry, WARM_UPS), cold), NEVER)
        generated = generation.entries() if count and not is_aimed else ()
        tasks = ((e, name) for e in itertools.chain(files, generated) for name in self.backends)
        self._execute(tasks, self._budget.end)
        usable = [name for name in self.backends if not self._run.backends[name].missing]
        entries, stopped = self._run.entries, [*self._run.under_way, *failed_before]
        self._execute(((entries[c], b) for c, b in stopped if c in entries and b in usable), NEVER)
        if is_aimed:
            self._aim(Aiming(self._run, generation, hints), usable, count)
        elif count is None:
            unseen = functools.partial(self._unseen_entries, generation)
            self._explore(Steering(usable, unseen, self._triage.signatures), usable)
        if count is None:
            self._triage.finish()
        else:
            self.triage_all()

    def _explore(self, steering: Steering, usable: Sequence[str]) -> None:
        failed = FailedCalls(self._run)

        def note_call(verdict: Verdict) -> None:
            if seen := failed.unrepeated(verdict):
                self._record(Record(verdict=seen))
                self._triage.note_intermittent(seen)

        def note(verdict: Verdict) -> None:
            steering.note(verdict)
            failed.note(verdict)
            note_call(verdict)

        for turn in self._budget.rounds(self._triage.is_behind) if usable else ():
            self._watcher.stage(f"running, {turn.finishing.remaining:.0f} s left")
            failed.start_round()
            self._execute(failed.before(steering.tasks(turn.generating)), NEVER, note, extra=True)
            self._execute(failed.waiting(), NEVER, note_call)
            self._explain(turn.starting, turn.finishing)

    def _aim(self, aiming: Aiming, usable: Sequence[str], count: int | None) -> None:
        """What fails in a changed function is reduced at once. The other failures come last."""
        searching, end = self._budget.for_a_patch()
        while entries := aiming.entries(self._pool.jobs, searching):
            self._execute(itertools.product(entries, usable), NEVER, aiming.note)
            if count is None and self._options.findings.triage:
                with self._budget.counting_triage():
                    self._triage.deduplicate(aiming.is_suspect, end)
                    self._triage.reduce(end, end)
                    self._tick()
        if count is None:
            self._explain(end, end)

    def triage_all(self) -> None:
        deadline = self._budget.for_triage()
        self._explain(deadline, deadline)
        self._triage.finish()

    def _unseen_entries(self, generation: Generation, backend: str) -> Iterator[Entry]:
        done = (self._run.entries[case_id] for case_id, of in self._run.verdicts if of == backend)
        indices = (
            e.index for e in done if e.seed == self._options.selection.seed and e.index is not None
        )
        return generation.entries(max(indices, default=-1) + 1)

    def _execute(
        self,
        tasks: Iterable[Task],
        deadline: Deadline,
        note: Callable[[Verdict], None] = lambda _: None,
        *,
        extra: bool = False,
    ) -> None:
        in_time = itertools.takewhile(lambda _: not deadline.has_passed, tasks)
        for verdict in self._scheduler.rows(in_time, extra_calls=extra):
            self._triage.note(verdict)
            self._watcher.row(verdict)
            note(verdict)

    def _record(self, record: Record) -> None:
        if record.verdict and record.verdict.reason == DISK_FULL:
            raise StridediffError(f"{record.verdict.backend}: {DISK_FULL}; {RESUME_ADVICE}")
        vouch_for(record)
        self._store.add(record)
        self._tick()

    def _tick(self) -> None:
        if (used := self._budget.used) > self._run.clock + _CLOCK_SECONDS:
            self._store.add(Record(clock=round(used, 1)))

    def _explain(self, starting: Deadline, finishing: Deadline) -> None:
        options, triage, budget = self._options, self._triage, self._budget
        with budget.counting_triage():
            if rows := len(self._run.unassigned):
                self._watcher.stage(f"triage of {rows} divergent rows")
            triage.deduplicate(deadline=finishing if budget.is_limited else NEVER)
            if options.findings.triage:
                triage.reduce(starting, finishing)
            # The shipped file is long, and a short run should not pay for all of it.
            if options.findings.known or budget.is_limited:
                triage.replay_known(
                    NEVER if options.findings.known else budget.for_replays(starting)
                )
            self._tick()
