"""Adds records to a run."""

import threading
from collections.abc import Sequence
from dataclasses import replace

from harness.store.finding import Assignment, Finding
from harness.store.records import Record
from harness.store.run import Row, Run


class Journal:
    """In memory. Any thread may use it, and `run` always holds what has been added."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._lock = threading.Lock()

    def add(self, record: Record) -> None:
        with self._lock:
            if self._keep(record):
                self.run.apply(record)

    def _keep(self, record: Record) -> bool:
        """Puts it wherever else it goes. False if it comes too late."""
        return True

    def assign(self, row: Row, names: Sequence[str], *, by_ablation: bool = True) -> None:
        """Says which findings a row shows. None makes it flaky."""
        current = dict.fromkeys(map(self.run.original_of, names))
        by_ablation = by_ablation and row not in self.run.reduced_only
        self.add(Record(assignment=Assignment(*row, tuple(current), by_ablation)))

    def merge(self, duplicate: Finding, original: str) -> None:
        rows = self.run.rows_by_finding()[duplicate.id]
        self.add(Record(finding=replace(duplicate, duplicate_of=original)))
        for row in rows:
            self.assign(row, self.run.assignments[row])
