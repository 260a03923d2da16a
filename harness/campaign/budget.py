"""A run's time, and how it is shared out. Every deadline of a campaign is made here."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from harness.store.options import Options
from harness.triage.deadlines import NEVER, Clock, Deadline

_LEAST_TRIAGE_SECONDS = 300
_TRIAGE_FACTOR = 3
_ROUNDS = 6  # of generating and triage, in a run with a budget
_LEAST_ROUND_SECONDS = 60
_LAST_TRIAGE_SECONDS = 90  # to reduce what the last cases find
_SHARE_WITH_DRIFT = 0.2  # once triage has had this much of the time, drift waits
_SCRIPT_SECONDS = 6  # to run one repro script


@dataclass(frozen=True, slots=True)
class Round:
    generating: Deadline
    starting: Deadline  # no reduction starts after this
    finishing: Deadline  # and one that has started is given up


class Budget:
    """Without `--budget`, only triage has a limit."""

    def __init__(self, options: Options, used: float = 0.0, clock: Clock = time.monotonic) -> None:
        self._options, self._clock, self._started = options, clock, clock() - used
        self.seconds = options.budget or math.inf
        self.is_limited = options.budget is not None
        self.end = Deadline(self._started + self.seconds, clock)
        self.triage_seconds = 0.0
        self._triage_began = 0.0

    @property
    def used(self) -> float:
        return self._clock() - self._started

    @contextlib.contextmanager
    def counting_triage(self) -> Iterator[None]:
        self._triage_began = self.used
        try:
            yield
        finally:
            self.triage_seconds += self.used - self._triage_began

    @property
    def has_time_for_drift(self) -> bool:
        """Asked during triage. Drift fails no run, so more cases are worth more than its scripts."""
        if not self.is_limited or self._options.findings.fail_on_drift:
            return True
        spent = self.triage_seconds + self.used - self._triage_began
        return spent < _SHARE_WITH_DRIFT * self.used

    def rounds(self, is_behind: Callable[[], bool]) -> Iterator[Round]:
        """Generating and triage take turns, and the first gets the time that the second leaves."""
        end = self._before_reports
        kept = min(_LAST_TRIAGE_SECONDS, self.seconds / 20) if self._options.findings.triage else 0
        last_case = Deadline(end.at - kept, self._clock)
        while True:
            # The last rounds are short, so that they leave little to reduce.
            usual = max(min(self.seconds / _ROUNDS, end.remaining / 2), _LEAST_ROUND_SECONDS)
            length, is_last = min(end.remaining, usual), end.remaining <= usual
            share = 0.2 if is_behind() else 0.5 if is_last else 0.75
            share = share if self._options.findings.triage else 0.85
            generating = self._in(length * share, last_case)
            is_over = generating.at == last_case.at
            yield Round(generating, end if is_over else self._in(length), end)
            if is_over or end.remaining < min(20.0, self.seconds / 10):
                return

    def for_a_patch(self) -> tuple[Deadline, Deadline]:
        """The end of the search, and that of reduction."""
        end = self._before_reports
        return Deadline(end.at - min(60.0, self.seconds / 5), self._clock), end

    def for_triage(self) -> Deadline:
        """Of a fixed set of cases, which have all run."""
        usual = max(_LEAST_TRIAGE_SECONDS, _TRIAGE_FACTOR * self.used)
        return self._in(self._options.findings.triage_budget or usual, self.end)

    def for_replays(self, within: Deadline) -> Deadline:
        """For the shipped known findings that no row has met, in each round."""
        return self._in(self.seconds / 300, within)

    def for_passing_cases(self) -> Deadline:
        """Those of the baseline."""
        return self._in(self.seconds / 10)

    def before_scripts(self, deadline: Deadline, scripts: float) -> Deadline:
        """Early enough for each worker to run that many repro scripts."""
        kept = _SCRIPT_SECONDS * scripts if self.is_limited else 0
        return Deadline(deadline.at - kept, self._clock)

    @property
    def _before_reports(self) -> Deadline:
        return Deadline(self.end.at - min(20.0, self.seconds / 20), self._clock)

    def _in(self, seconds: float, within: Deadline = NEVER) -> Deadline:
        return Deadline(min(self._clock() + seconds, within.at), self._clock)
