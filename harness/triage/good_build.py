"""Tells a regression from a failure that a good build has too."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from harness.ir.case import Case
from harness.protocol.requests import Compare
from harness.protocol.verdict import Diff, Verdict
from harness.store.results import WrongResult, results_of, uncovered, varying
from harness.triage.trials import Trials


@dataclass(frozen=True, slots=True)
class GoodBuild:
    trials: Trials  # on its own workers
    takes: Callable[[Case, str], bool] = lambda *_: True  # a case, on a backend
    obstacles: dict[str, str] = field(default_factory=dict)  # for each backend, the first met

    def regressions(self, here: Trials, case: Case, verdict: Verdict) -> tuple[Diff, ...] | None:
        """The diffs that it does not have, or has in another way. None if it cannot run the case."""
        backend = verdict.backend
        if not self.takes(case, backend):
            return None
        there = self.trials.verdict(Compare(case, backend))
        if not there.executed or (there.reference_raised and not verdict.reference_raised):
            self.obstacles.setdefault(backend, there.reason or "eager raises")
            return None
        if not (there.diffs and uncovered(verdict.diffs, results_of(there.diffs))):
            return () if there.diffs else verdict.diffs
        again = self.trials.alone(case, backend).diffs
        old = results_of((*there.diffs, *again))
        return wrong_otherwise(here, case, verdict, (*old, *varying(there.diffs, again, old)))


def wrong_otherwise(
    trials: Trials, case: Case, verdict: Verdict, old: Sequence[WrongResult]
) -> tuple[Diff, ...]:
    """The diffs that are not among `old`. A bug that reads stray memory is run again to tell."""
    if not uncovered(verdict.diffs, old):
        return ()
    again = trials.alone(case, verdict.backend).diffs
    expected = (*old, *varying(verdict.diffs, again, old))
    return uncovered(verdict.diffs, expected) or uncovered(again, expected)
