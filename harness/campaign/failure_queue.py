"""The failures that wait to be reduced, and which of them is next."""

from collections import defaultdict
from collections.abc import Container
from typing import NamedTuple

from harness.dedup.deduplicator import Failure
from harness.protocol.names import BackendName
from harness.store.finding import symptom_of
from harness.store.run import Row


class Group(NamedTuple):
    """Failures that look alike."""

    severity: int
    stages: int
    backend: str
    symptom: str


def row_of(failure: Failure) -> Row:
    return failure.row.case_id, failure.row.backend


class FailureQueue:
    """Regressions come first, with what reached a changed function. Then the gravest, and among
    those what the baseline left unreduced.

    After that the groups take turns, by what each has cost so far, and each offers its shortest case.
    """

    def __init__(
        self, *, by_share: bool, regressed: Container[Row] = (), carried: Container[Row] = ()
    ) -> None:
        self._by_share, self._regressed, self._carried = by_share, regressed, carried
        self._failures: dict[Row, Failure] = {}
        self._busy: set[Group] = set()
        self._spent: dict[Group, float] = defaultdict(float)

    def __len__(self) -> int:
        return len(self._failures)

    def __contains__(self, row: Row) -> bool:
        return row in self._failures

    def all(self) -> list[Failure]:
        return [self._failures[row] for row in sorted(self._failures)]

    def put(self, failure: Failure) -> None:
        self._failures[row_of(failure)] = failure

    def discard(self, failure: Failure) -> Failure | None:
        """What the queue had for the same row."""
        return self._failures.pop(row_of(failure), None)

    @property
    def group_count(self) -> int:
        return len(set(map(_group_of, self._failures.values())))

    def start(self) -> Failure | None:
        """It stays in the queue, and its group waits until `finish`."""
        free = [f for f in self._failures.values() if _group_of(f) not in self._busy]
        failure = min(free, key=self._priority, default=None)
        if failure:
            self._busy.add(_group_of(failure))
        return failure

    def finish(self, failure: Failure, cost: float) -> None:
        self._busy.discard(_group_of(failure))
        self._spent[_group_of(failure)] += cost

    def _urgency(self, failure: Failure) -> tuple[bool, int, bool]:
        row = row_of(failure)
        is_suspect = row in self._regressed or bool(failure.row.reached)
        return not is_suspect, _group_of(failure).severity, row not in self._carried

    def _priority(self, failure: Failure) -> tuple[object, ...]:
        group = _group_of(failure)
        share = BackendName.parse(group.backend).registration.share if self._by_share else 1
        size = len(failure.unexplained[0][0].ops)
        return self._urgency(failure), self._spent[group] / share, group, size, failure.row.case_id


def _group_of(failure: Failure) -> Group:
    diff, backend = failure.unexplained[0][1].worst, failure.row.backend
    assert diff is not None
    stages = len(BackendName.parse(backend).stages)
    return Group(diff.severity.rank, stages, backend, symptom_of(diff))
