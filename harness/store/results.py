"""Which results of a row were wrong, and how. It tells a second bug from the one underneath."""

import cmath
import math
from collections.abc import Iterable
from dataclasses import dataclass

from harness.protocol.error_text import REWORDED, are_alike
from harness.protocol.verdict import Diff, Kind

_OF_THE_PROCESS = (Kind.CRASH, Kind.TIMEOUT, Kind.OUT_OF_BOUNDS)
_OF_AN_ERROR = (Kind.ERROR, Kind.REJECTED_LAYOUT)
_ROUNDING = 1e-3  # another machine or release may round the same wrong value so differently
_CHECKSUM_NOISE = 0.02  # from the rounding of one element


@dataclass(frozen=True, slots=True)
class WrongResult:
    """A field that is left empty stands for any value."""

    kind: Kind
    field: str = ""
    count: int = 0  # of wrong elements
    actual: str = ""  # the worst of them, or the wrong shape, error and so on
    checksum: float = 0.0

    @classmethod
    def of(cls, diff: Diff) -> "WrongResult":
        if diff.kind in _OF_THE_PROCESS:
            return cls(diff.kind)
        if diff.runs:
            return cls(diff.kind, diff.field, diff.count)
        return cls(diff.kind, diff.field, diff.count, diff.actual, diff.checksum)

    def covers(self, diff: Diff) -> bool:
        return (
            self.kind == diff.kind
            and self.field in ("", diff.field)
            and self.count in (0, diff.count)
            and (self.actual in ("", diff.actual) or self._is_near(diff))
            and self._has_checksum_of(diff)
        )

    def _has_checksum_of(self, diff: Diff) -> bool:
        """Records of version 2 have none."""
        is_near = abs(self.checksum - diff.checksum) <= _CHECKSUM_NOISE * math.sqrt(diff.count)
        return is_near or not (self.checksum and diff.checksum)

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


def varying(
    first: Iterable[Diff], second: Iterable[Diff], known: Iterable[WrongResult]
) -> tuple[WrongResult, ...]:
    """Those of `known` that have other values in each of two runs, as unwritten memory does.

    They then stand for any values, and for any count if that changes too.
    """
    first = tuple(first)
    counts = {(diff.kind, diff.field, diff.call): diff.count for diff in first}
    is_steady = {
        (diff.kind, diff.field): counts[diff.kind, diff.field, diff.call] == diff.count
        for diff in uncovered(second, results_of(first))
        if (diff.kind, diff.field, diff.call) in counts
    }
    return tuple(
        WrongResult(old.kind, old.field, old.count if is_steady[old.kind, old.field] else 0)
        for old in known
        if (old.kind, old.field) in is_steady
    )
