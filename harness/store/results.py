"""Which results of a row were wrong, and how. It tells a second bug from the one underneath."""

import cmath
from collections.abc import Iterable
from dataclasses import dataclass

from harness.protocol.error_text import REWORDED, are_alike
from harness.protocol.verdict import Diff, Kind

_OF_THE_PROCESS = (Kind.CRASH, Kind.TIMEOUT, Kind.OUT_OF_BOUNDS)
_OF_AN_ERROR = (Kind.ERROR, Kind.REJECTED_LAYOUT)
_ROUNDING = 1e-3  # another machine or release may round the same wrong value so differently


@dataclass(frozen=True, slots=True)
class WrongResult:
    """A field that is left empty stands for any value."""

    kind: Kind
    field: str = ""
    count: int = 0  # of wrong elements
    actual: str = ""  # the worst of them, or the wrong shape, error and so on

    @classmethod
    def of(cls, diff: Diff) -> "WrongResult":
        if diff.kind in _OF_THE_PROCESS:
            return cls(diff.kind)
        return cls(diff.kind, diff.field, diff.count, "" if diff.runs else diff.actual)

    def covers(self, diff: Diff) -> bool:
        return (
            self.kind == diff.kind
            and self.field in ("", diff.field)
            and self.count in (0, diff.count)
            and (self.actual in ("", diff.actual) or self._is_near(diff))
        )

    def _is_near(self, diff: Diff) -> bool:
        if diff.kind in _OF_AN_ERROR or diff.raised:
            return are_alike(self.actual, diff.actual, least=REWORDED)
        try:
            ours, theirs, right = map(complex, (self.actual, diff.actual, diff.expected))
        except ValueError:
            return False
        error = abs(theirs - right)
        return cmath.isfinite(error) and abs(ours - theirs) <= _ROUNDING * error


def results_of(diffs: Iterable[Diff]) -> tuple[WrongResult, ...]:
    return tuple(dict.fromkeys(map(WrongResult.of, diffs)))


def uncovered(diffs: Iterable[Diff], results: Iterable[WrongResult]) -> tuple[Diff, ...]:
    results = tuple(results)
    return tuple(diff for diff in diffs if not any(result.covers(diff) for result in results))


def varying(first: Iterable[Diff], second: Iterable[Diff]) -> tuple[WrongResult, ...]:
    """What is wrong in two runs with other values each time, as memory that nothing has written."""
    first = tuple(first)
    fields = {(diff.kind, diff.field) for diff in first}
    changed = ((diff.kind, diff.field) for diff in uncovered(second, results_of(first)))
    return tuple(WrongResult(*key) for key in changed if key in fields)
