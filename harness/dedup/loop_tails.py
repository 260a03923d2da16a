"""Inductor's over-read in the tail of a vectorised loop, which shows with any op that masks a load."""

from harness.ir.case import Case
from harness.protocol.messages import LOOP_TAILS, Job, Switch
from harness.protocol.names import BackendName
from harness.protocol.verdict import Kind, Status
from harness.runner.trials import Shows, SymptomTest


def needs_loop_tails(case: Case, test: SymptomTest) -> bool:
    """Whether an access outside a storage goes away once the tails of loops are scalar."""
    if test.symptom != Kind.OUT_OF_BOUNDS or BackendName.parse(test.backend).path != "inductor":
        return False
    verdict = test.trials.run(Job(case, test.backend, switch=Switch(LOOP_TAILS, 0)))
    return verdict.status != Status.SKIPPED and test.judge(verdict) is Shows.NO
