"""The failures that wait to be reduced, and which of them is next."""

from collections import defaultdict
from collections.abc import Container
from typing import NamedTuple

from harness.protocol.names import BackendName
from harness.protocol.verdict import Severity
from harness.store.finding import symptom_of
from harness.store.run import Row
from harness.triage.dedup.deduplicator import NEWLY_FOUND, REGRESSION, Failure

_MOST_OF_A_GROUP = 3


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
    those what the baseline left unreduced. What the good build has too comes last.

    After that the groups take turns, by what each has cost so far, and each offers its shortest case.
    """

    def __init__(
        self, *, by_share: bool, regressed: Container[Row] = (), carried: Container[Row] = ()
    ) -> None:
        self._by_share, self._regressed, self._carried = by_share, regressed, carried
        self._failures: dict[Row, Failure] = {}
        self._busy: dict[Row, Failure] = {}
        self._spent: dict[Group, float] = defaultdict(float)

    def __len__(self) -> int:
        return len(self._failures)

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

    def holds_serious(self, *, newly_found: bool = True) -> bool:
        counted = (f for f in self._failures.values() if newly_found or f.standing != NEWLY_FOUND)
        return any(map(_is_serious, counted))

    def start(self, *, with_drift: bool = True) -> Failure | None:
        """It stays in the queue. What is like it waits until `finish`."""
        busy = list(self._busy.values())
        # Under a budget, drift gets no time while anything graver is open.
        waits = not with_drift or (self._by_share and self.holds_serious())
        free = (
            f
            for f in self._failures.values()
            if not waits or _is_serious(f) or self._urgency(f)[0] < 0
        )
        failure = min((f for f in free if _is_apart(f, busy)), key=self._priority, default=None)
        if failure:
            self._busy[row_of(failure)] = failure
        return failure

    def finish(self, failure: Failure, cost: float) -> None:
        self._busy.pop(row_of(failure), None)
        self._spent[_group_of(failure)] += cost

    def _urgency(self, failure: Failure) -> tuple[int, int, bool]:
        row = row_of(failure)
        is_suspect = failure.standing == REGRESSION or row in self._regressed or failure.row.reached
        order = 1 if failure.standing == NEWLY_FOUND else -1 if is_suspect else 0
        return order, _group_of(failure).severity, row not in self._carried

    def _priority(self, failure: Failure) -> tuple[object, ...]:
        group = _group_of(failure)
        share = BackendName.parse(group.backend).registration.share if self._by_share else 1
        size = len(failure.unexplained[0][0].ops)
        return self._urgency(failure), self._spent[group] / share, group, size, failure.row.case_id


def _is_serious(failure: Failure) -> bool:
    return _group_of(failure).severity != Severity.DRIFT.rank


def _is_apart(failure: Failure, busy: list[Failure]) -> bool:
    """Whether it is unlikely to have the cause of one that is being reduced."""
    case, group = failure.unexplained[0][0], _group_of(failure)
    if any(other.row.case_id == failure.row.case_id for other in busy):
        return False
    alike = [other.unexplained[0][0] for other in busy if _group_of(other) == group]
    return len(alike) < _MOST_OF_A_GROUP and all(
        set(case.ops).isdisjoint(other.ops) and "shared" not in {*case.traits} & {*other.traits}
        for other in alike
    )


def _group_of(failure: Failure) -> Group:
    diff, backend = failure.unexplained[0][1].worst, failure.row.backend
    assert diff is not None
    stages = len(BackendName.parse(backend).stages)
    return Group(diff.severity.rank, stages, backend, symptom_of(diff))
