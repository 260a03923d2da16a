"""When eager disagrees with itself on dense copies, and the backend sides with those, the bug is eager's."""

from harness.ir.case import Case
from harness.protocol.names import HELPER, BackendName
from harness.protocol.requests import Compare
from harness.protocol.verdict import Kind, Severity, Verdict
from harness.store.finding import diff_showing
from harness.triage.trials import Trials

_CONTIGUOUS = "contiguous"
_NOT_SECOND_OPINIONS = (_CONTIGUOUS, "eager", "fake", HELPER)


def eager_fault(trials: Trials, case: Case, verdict: Verdict) -> Verdict | None:
    """The verdict of `contiguous`, `fake` or `eager`, if it explains the gravest diff of `verdict`."""
    name, diff = BackendName.parse(trials.pool.located(verdict.backend)), verdict.worst
    if diff and diff.kind == Kind.OUT_OF_BOUNDS:
        own = trials.verdict(Compare(case, "eager")) if name.path != "eager" else None
        return own if own and diff_showing(own, diff.kind) else None
    if name.path in _NOT_SECOND_OPINIONS or diff is None:
        return None
    if case.custom_ops:  # a compiler may rely on what an op declares
        own = trials.verdict(Compare(case, "fake"))
        if diff_showing(own, Kind.CONTRACT):
            return own
    if diff.severity != Severity.WRONG and diff.kind != Kind.MISSING_ERROR:
        return None
    device = name.device if name.registration.shares_device else ""
    own = trials.verdict(Compare(case, str(BackendName(_CONTIGUOUS, device))))
    if own.severity in (None, Severity.DRIFT):
        return None
    is_right = trials.test_for(verdict.backend, diff).is_imitated(case, "it ignores layouts")
    return own if is_right else None
