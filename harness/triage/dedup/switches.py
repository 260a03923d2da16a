"""Bugs that show with many an op, and that one setting of the compiler takes away."""

from dataclasses import dataclass

from harness.ir.case import Case
from harness.ir.properties.registry import has
from harness.protocol.names import BackendName
from harness.protocol.requests import BACKWARD_AUTOCAST, LOOP_TAILS, Switch
from harness.protocol.verdict import Kind
from harness.triage.trials import SymptomTest


@dataclass(frozen=True, slots=True)
class Trigger:
    """When a switch is worth a trial."""

    stage: str
    symptom: Kind
    traits: tuple[str, ...] = ()

    def is_in(self, case: Case) -> bool:
        return all(has(case, name) for name in self.traits)


SWITCHES = {
    LOOP_TAILS: Trigger("inductor", Kind.OUT_OF_BOUNDS),
    BACKWARD_AUTOCAST: Trigger("aot_eager", Kind.VALUES, ("autocast", "backward")),
}


def mending_switch(case: Case, test: SymptomTest) -> str:
    """The one of `SWITCHES` without which the symptom goes away; empty if there is none."""
    stage = BackendName.parse(test.backend).path
    for name, trigger in SWITCHES.items():
        is_likely = (trigger.stage, trigger.symptom) == (stage, test.symptom) and trigger.is_in(
            case
        )
        if is_likely and test.without(case, Switch(name))[0]:
            return name
    return ""
