"""Which answer one shadow run takes wherever several are valid."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from torch import Tensor

from harness.worker.oracle.answers import factors, pivots, ranges, ties, writes
from harness.worker.oracle.answers.answer import Answer, OpenAnswer, Sample
from harness.worker.oracle.shadow.marks import Origin
from harness.worker.oracle.shadow.memory import Shadow
from harness.worker.oracle.shadow.operators import Invocation
from harness.worker.oracle.tensors import assign, has_memory, layout_of, tensors_in

# By the name that the op registry gives.
_RULES: dict[str, Callable[[Invocation, Shadow], OpenAnswer]] = {
    "ties_along_dim": ties.LaneTies,
    "ties_in_window": ties.WindowTies,
    "repeated_indices": writes.RepeatedIndices,
    "unsorted_boundaries": ranges.UnsortedBoundaries,
    "qr": factors.Qr,
    "svd": factors.Svd,
    "eigh": factors.Eigh,
    "eig": factors.Eig,
    "geqrf": factors.Geqrf,
    "lu": pivots.Lu,
    "packed_lu": pivots.PackedLu,
}


@dataclass(slots=True)
class Choices:
    """With no arguments, eager's own."""

    theirs: Mapping[int, Answer] = field(default_factory=dict)  # a backend's, by the call's serial
    sample: int | None = None  # which of the samples to take where the backend's is not known
    keeps_draws: bool = False  # the backend has drawn what eager did
    # What the run has left open:
    subjects: set[str] = field(default_factory=set)
    is_covered: bool = True
    is_bounded: bool = True
    took_every_branch: bool = True  # it and the samples, together
    _serial: int = 0

    def rule_for(self, call: Invocation, shadow: Shadow) -> OpenAnswer | None:
        rule = ranges.draws if call.is_random else _RULES.get(call.entry.open_answer)
        if rule is None or not (call.is_random or all(map(has_memory, tensors_in(call.arguments)))):
            return None
        self._serial += 1
        return rule(call, shadow)

    def make(
        self, rule: OpenAnswer, outputs: list[Tensor], twins: list[list[Tensor]], *, can_test: bool
    ) -> tuple[Answer, dict[int, Origin]]:
        """Writes the chosen answer over `outputs` and `twins`.

        Returns the marks of what is still open, and the origins by which a backend's answer can be
        recognised. An answer can be tested only if the operands are not open themselves.
        """
        marks = {at: found for at, found in rule.marks(outputs, twins).items() if found.any()}
        if not marks:
            return {}, {}
        theirs = {
            at: values.to(outputs[at].device)
            for at, values in self.theirs.get(self._serial, {}).items()
            if can_test and at in marks and values.shape == outputs[at].shape
        }
        answer, is_settled = rule.nearest(outputs, theirs) if theirs else ({}, False)
        is_settled |= rule.is_draw and self.keeps_draws
        if self.sample is not None and not is_settled:
            answer = rule.sample(outputs, Sample(self.sample, self._serial))
        for at, values in answer.items():
            assign(outputs[at], values)
        for run, tensors in enumerate(twins):
            for at, values in rule.follow(outputs, tensors, run).items():
                tensors[at] = values
        if is_settled:
            return {}, {}
        marks = {at: found for at, found in marks.items() if at not in rule.settled}
        self.subjects.add(rule.subject)
        self.is_covered &= rule.is_covered
        self.is_bounded &= rule.is_bounded
        return marks, {
            at: Origin(self._serial, at, layout_of(outputs[at]), outputs[at].dtype)
            for at in marks
            if not (outputs[at].is_conj() or outputs[at].is_neg())
        }
