"""Cuts a run's rows into the pieces that one worker takes at a time."""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from harness.store.records import Entry
from harness.store.run import Run

BATCH_SIZE = 100


@dataclass(frozen=True, slots=True)
class Task:
    """One case, or a batch of generated ones."""

    backend: str
    entries: tuple[Entry, ...]


def batch_size(cases: int, jobs: int) -> int:
    """As large as may be, with as many batches for each worker."""
    batches = jobs * math.ceil(cases / (jobs * BATCH_SIZE))
    return math.ceil(cases / batches) if cases else 1


@dataclass(frozen=True, slots=True)
class Batcher:
    """Leaves out the rows that a run has already."""

    run: Run
    batching: Collection[str]

    def tasks(self, backend: str, entries: Iterable[Entry]) -> Iterator[Task]:
        together = []
        for entry in entries:
            if self.run.has_done(entry.case.id, backend):
                continue
            if backend in self.batching and entry.case.is_batchable:
                together.append(entry)
            else:
                yield Task(backend, (entry,))
        for start in range(0, len(together), BATCH_SIZE):
            yield Task(backend, tuple(together[start : start + BATCH_SIZE]))

    def everywhere(
        self, entries: Iterable[Entry], backends: Sequence[str], size: int
    ) -> Iterator[Task]:
        """Every case on every backend, `size` cases at a time."""
        remaining = iter(entries)
        while chunk := list(itertools.islice(remaining, size)):
            for backend in backends:
                yield from self.tasks(backend, chunk)
