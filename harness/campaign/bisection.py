"""Finds the releases between which a bug came and went."""

import enum
from collections.abc import Callable, Sequence

from packaging.version import Version

from harness.ir.case import Case
from harness.protocol.requests import Compare
from harness.protocol.verdict import Kind, Severity, Verdict
from harness.runner.pool import Pool
from harness.store.finding import diff_showing


class Health(enum.Enum):
    BAD = "shows it"
    GOOD = "matches"
    UNKNOWN = "cannot tell"


def health_of(pool: Pool, case: Case, backend: str, symptom: Kind | None) -> tuple[Health, Verdict]:
    """A release that fails in another way says nothing about this bug. Mere drift is no failure."""
    verdict = pool.ask_again(Compare(case, backend), "fresh")
    if diff_showing(verdict, symptom) if symptom else verdict.diffs:
        return Health.BAD, verdict
    works = verdict.executed and verdict.severity in (None, Severity.DRIFT)
    return Health.GOOD if works and not verdict.reference_raised else Health.UNKNOWN, verdict


class Bisection:
    """Asks about as few releases as it can, on the premise that a bug lives for one stretch."""

    def __init__(
        self, releases: Sequence[str], ask: Callable[[str], Health], bad: str = ""
    ) -> None:
        self._releases = sorted({*releases, *filter(None, [bad])}, key=Version)
        self._ask = ask
        self._health = {bad: Health.BAD} if bad else {}

    def conclusions(self) -> list[str]:
        """Empty if no release shows the bug."""
        ends = (self._releases[0], self._releases[-1])
        candidates = (*self._health, *ends, *self._releases)
        bad = next((r for r in candidates if self._check(r) is Health.BAD), None)
        if bad is None:
            return []
        at = self._releases.index(bad)
        first, before, doubt = self._edge(self._releases[at::-1])
        came = (
            f"first bad: {first} ({before} is good{doubt})"
            if before
            else f"bad since {first} or earlier"
        )
        last, after, doubt = self._edge(self._releases[at:])
        went = (
            f"first fixed: {after} ({last} is bad{doubt})" if after else f"not fixed as of {last}"
        )
        return [came, went]

    def _edge(self, outwards: list[str]) -> tuple[str, str, str]:
        """From a bad release outwards: the last bad one, the first good one, and any between them."""
        bad, good, rest = outwards[0], "", outwards[1:]
        while rest:
            at = len(rest) // 2 if good else len(rest) - 1
            health = self._check(rest[at])
            if health is Health.BAD:
                bad, rest = rest[at], rest[at + 1 :]
            elif health is Health.GOOD:
                good, rest = rest[at], rest[:at]
            else:
                del rest[at]
        between = outwards[outwards.index(bad) + 1 : outwards.index(good)] if good else []
        return bad, good, f"; {', '.join(between)} could not be tested" if between else ""

    def _check(self, release: str) -> Health:
        if release not in self._health:
            self._health[release] = self._ask(release)
        return self._health[release]
