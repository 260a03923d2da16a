"""Executes a run's rows and records them. The command, pytest and `harness.check` all go through it."""

from collections.abc import Callable, Iterable, Iterator

from harness.protocol.requests import Compare
from harness.protocol.verdict import Status, Verdict
from harness.runner.pool import Isolation, Pool
from harness.store.records import Entry, Record
from harness.store.run import Run
from harness.triage.intermittent import is_as_grave

Task = tuple[Entry, str]  # with a backend


class Scheduler:
    """`record` has to add each record to `run`."""

    def __init__(self, pool: Pool, run: Run, record: Callable[[Record], None]) -> None:
        self._pool, self._run, self._record = pool, run, record

    def rows(
        self, tasks: Iterable[Task], *, extra_calls: bool = False, isolation: Isolation = "clean"
    ) -> Iterator[Verdict]:
        """Those that the run lacks, as they come. It reads only a little ahead in `tasks`."""
        requests = self._requests(tasks, extra_calls=extra_calls)
        for verdict in self._pool.verdicts(requests, isolation):
            self._record(Record(verdict=verdict))
            yield verdict

    def run_on_warm_workers(self, tasks: Iterable[Task]) -> list[Verdict]:
        """Even a case file may then share a worker, so any row but a match is run again alone.

        It gives the rows whose failure did not repeat.
        """

        def alone(row: Verdict) -> tuple[Verdict, Verdict]:
            request = Compare(self._run.entries[row.case_id].case, row.backend)
            return row, self._pool.ask(request, "fresh")

        doubtful = [row for row in self.rows(tasks, isolation="warm") if row.status != Status.MATCH]
        intermittent = []
        for row, again in self._pool.each(alone, doubtful):
            if row.worst and not is_as_grave(again, row.worst):
                intermittent.append(row)
            else:
                self._record(Record(verdict=again))
        return intermittent

    def _requests(self, tasks: Iterable[Task], *, extra_calls: bool) -> Iterator[Compare]:
        run, options = self._run, self._run.header.options
        for entry, backend in tasks:
            if run.has_done(entry.case.id, backend):
                continue
            if options.budget is not None or run.changes:  # a resumed run would not draw it again
                self._record(Record(started=(entry.case.id, backend)))
            if entry.case.id not in run.entries:
                self._record(Record(entry=entry))
            yield Compare(
                entry.case,
                backend,
                watched=run.changes.functions if run.changes else (),
                unpatched=run.changes.unpatched if run.changes else (),
                batched=options.workers.batch,
                extra_calls=extra_calls and not entry.extra_call,
            )
