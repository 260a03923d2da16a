"""Bugs that show with many an op, and that one setting of the compiler takes away."""

from harness.ir.case import Case, GeneratedCase
from harness.ir.traits import TRAITS
from harness.protocol.messages import BACKWARD_AUTOCAST, LOOP_TAILS, Job, Switch
from harness.protocol.names import BackendName
from harness.protocol.verdict import Kind, Status
from harness.runner.trials import Shows, SymptomTest

SWITCHES = (LOOP_TAILS, BACKWARD_AUTOCAST)


def mending_switch(case: Case, test: SymptomTest) -> str:
    """The one of `SWITCHES` without which the symptom goes away; empty if there is none."""
    if not (name := _candidate(case, test)):
        return ""
    verdict = test.trials.run(Job(case, test.backend, switch=Switch(name, 0)))
    return name if verdict.status != Status.SKIPPED and test.judge(verdict) is Shows.NO else ""


def _candidate(case: Case, test: SymptomTest) -> str:
    path = BackendName.parse(test.backend).path
    if (test.symptom, path) == (Kind.OUT_OF_BOUNDS, "inductor"):
        return LOOP_TAILS
    if (test.symptom, path) == (Kind.VALUES, "aot_eager") and isinstance(case, GeneratedCase):
        return BACKWARD_AUTOCAST * all(TRAITS[n].is_in(case) for n in ("autocast", "backward"))
    return ""
