"""Puts both sides' calls before the oracle, and keeps what people are shown of them."""

from dataclasses import dataclass

from harness.errors import SkipError
from harness.protocol.requests import Field
from harness.protocol.verdict import Kind, Picture
from harness.worker.errors import error_diffs
from harness.worker.oracle import evidence
from harness.worker.oracle.answers.choices import Wanted
from harness.worker.oracle.calls.observe import Observation
from harness.worker.oracle.judge import Judge, Outcome
from harness.worker.oracle.shadow.marks import UNDEFINED, Mark
from harness.worker.reference import Reference

_MOST_PICTURES = 8


@dataclass(frozen=True, slots=True)
class Judged:
    reference: Reference
    calls: list[tuple[Observation, Observation]]  # eager's, and the backend's
    outcome: Outcome

    def pictures(self, call: int) -> tuple[Picture, ...]:
        repeats = self.reference.backend.contract.repeats
        placed = self.reference.schedule.placed[(call - 1) // repeats]
        drawn = evidence.pictures(call, placed, *self.calls[call - 1], self.outcome.elements)
        return tuple(drawn)[:_MOST_PICTURES]

    def fields(self) -> tuple[Field, ...]:
        numbered = enumerate(self.calls, 1)
        return tuple(field for call, sides in numbered for field in evidence.fields(call, *sides))


def judge_calls(
    reference: Reference, expected: list[Observation], actual: list[Observation]
) -> Judged:
    backend = reference.backend
    device = backend.placement.script_device.partition(":")[0]
    outcome = Judge(expected, actual, backend.contract, device, reference.shadow_run).outcome()
    call = len(actual)  # each side stops at the first call that raises
    outcome.diffs += error_diffs(backend, call, expected[call - 1].error, actual[-1].error)
    if [diff.kind for diff in outcome.diffs] == [Kind.ERROR]:
        if Mark.OVERLAP in reference.shadow_run(Wanted(), ()).shadow.met:
            raise SkipError(f"it refuses {UNDEFINED[Mark.OVERLAP]}: {outcome.diffs[0].actual}")
    return Judged(reference, list(zip(expected, actual, strict=False)), outcome)
