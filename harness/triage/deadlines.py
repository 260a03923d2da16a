"""The time that triage is given. It comes from a campaign, which owns the clock."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

Clock = Callable[[], float]


class OutOfTimeError(Exception):
    """A deadline has passed."""


@dataclass(frozen=True, slots=True)
class Deadline:
    at: float
    clock: Clock

    @property
    def remaining(self) -> float:
        return max(self.at - self.clock(), 0)

    @property
    def has_passed(self) -> bool:
        return self.clock() > self.at

    def require(self) -> None:
        if self.has_passed:
            raise OutOfTimeError


NEVER = Deadline(math.inf, lambda: 0.0)


class TimeBudget(Protocol):
    @property
    def is_limited(self) -> bool: ...

    @property
    def used(self) -> float: ...

    @property
    def has_time_for_drift(self) -> bool: ...

    def for_triage(self) -> Deadline: ...

    def before_scripts(self, deadline: Deadline, scripts: float) -> Deadline:
        """Early enough for each worker to run that many repro scripts."""
