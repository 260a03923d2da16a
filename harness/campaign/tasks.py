"""Cuts a run's rows into the pieces that one worker takes at a time."""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from harness.model.case import GeneratedCase
from harness.model.records import Entry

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


def tasks_for(backend: str, entries: Sequence[Entry], *, batched: bool) -> Iterator[Task]:
    together = tuple(e for e in entries if batched and isinstance(e.case, GeneratedCase))
    if together:
        yield Task(backend, together)
    yield from (Task(backend, (entry,)) for entry in entries if entry not in together)


def everywhere(
    entries: Iterable[Entry], backends: Sequence[str], batching: Collection[str], size: int
) -> Iterator[Task]:
    """Every case on every backend, `size` cases at a time."""
    remaining = iter(entries)
    while chunk := list(itertools.islice(remaining, size)):
        for backend in backends:
            yield from tasks_for(backend, chunk, batched=backend in batching)
