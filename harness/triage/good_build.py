"""Tells a regression from a failure that a good build has too."""

from collections.abc import Callable
from dataclasses import dataclass, field

from harness.ir.case import Case
from harness.protocol.requests import Compare
from harness.protocol.verdict import Diff, Verdict
from harness.store.results import results_of, uncovered, varying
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
        fresh = uncovered(verdict.diffs, results_of(there.diffs))
        if not (fresh and there.diffs):
            return fresh
        # A bug that reads stray memory gives other values in every process.
        again, ours = self.trials.alone(case, backend), here.alone(case, backend)
        old = (*there.diffs, *again.diffs)
        fields = {(diff.kind, diff.field) for diff in old}
        unsteady = (*varying(there.diffs, again.diffs), *varying(verdict.diffs, ours.diffs))
        stray = (result for result in unsteady if (result.kind, result.field) in fields)
        return uncovered(ours.diffs, (*results_of(old), *stray))
