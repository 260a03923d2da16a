"""Which answer one shadow run takes wherever several are valid."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from harness.worker.oracle.answers import draws, factors, pivots, ranges, ties, writes
from harness.worker.oracle.answers.answer import Answer, OpenAnswer, Sample
from harness.worker.oracle.shadow.detours import Detours
from harness.worker.oracle.shadow.marks import Origin
from harness.worker.oracle.shadow.memory import Shadow
from harness.worker.oracle.shadow.noise import MOST_RUNS
from harness.worker.oracle.shadow.operators import Invocation
from harness.worker.oracle.tensors import assign, has_memory, layout_of

_SPARE_CALLS = 8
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


@dataclass(frozen=True, slots=True)
class Wanted:
    """What a run is to choose. With no arguments, eager's own answers."""

    theirs: Mapping[int, Answer] = field(default_factory=dict)  # a backend's, by the call's serial
    keeps_draws: bool = False  # the backend has drawn what eager did
    # For each draw by its number, the first and the last step of the sweep that it lies between.
    narrowed: Tensor | None = None
    sample: int | None = None  # which of the samples to take where the backend's is not known
    loosened: int = 0  # if not 0, the seed by which a few draws leave that sample, and are fair
    # Later calls keep eager's answer, since a rejection loop would never end on a sweep's draws.
    last_serial: float = math.inf
    followed_run: int | None = None  # the real tensors round as this perturbed run does

    detours: Detours | None = None  # of an earlier run; with them, this one has no shadow memory

    @property
    def is_eagers(self) -> bool:
        return not self.theirs and not self.keeps_draws and self.narrowed is None

    @property
    def noise_seed(self) -> int:
        """The first runs that are followed are those that stood beside eager's own."""
        if self.followed_run is not None:
            return self.followed_run // MOST_RUNS
        return 0 if self.sample is None else 1 + self.sample


@dataclass(frozen=True, slots=True)
class Chosen:
    """Of one operator call, by position among its outputs."""

    marks: Answer = field(default_factory=dict)  # of what is still open
    origins: dict[int, Origin] = field(default_factory=dict)  # to recognise a backend's answer by
    draws: Answer = field(default_factory=dict)  # a number for each independent draw, from 1


@dataclass(slots=True)
class Choices:
    """Makes one run's choices, and notes what that run has left open."""

    wanted: Wanted = field(default_factory=Wanted)
    subjects: set[str] = field(default_factory=set)
    is_covered: bool = True
    is_bounded: bool = True
    is_binary: bool = True  # the two ends of the sweep meet every choice of an element
    needs_runs: bool = False  # some choices are known only from the perturbed runs
    draw_count: int = 0
    _serial: int = 0  # of the current call
    _serials: dict[object, int] = field(default_factory=dict)
    _first_draws: dict[int, int] = field(default_factory=dict)  # by serial

    def sampling(self, number: int) -> Wanted:
        """For a run like this one, with that sample. It may take a branch with more calls."""
        return replace(
            self.wanted, sample=number, last_serial=2 * len(self._serials) + _SPARE_CALLS
        )

    def rule_for(self, call: Invocation, shadow: Shadow) -> OpenAnswer | None:
        rule = draws.rule_for if call.is_random else _RULES.get(call.entry.open_answer)
        if rule is None or not (call.is_random or all(map(has_memory, call.tensors))):
            return None
        # What is drawn again from the same state, as under a checkpoint, is the same answer.
        key = draws.identity_of(call) if call.is_random else object()
        self._serial = self._serials.setdefault(key, 1 + len(self._serials))
        return rule(call, shadow)

    def make(
        self, rule: OpenAnswer, outputs: list[Tensor], twins: list[list[Tensor]], *, can_test: bool
    ) -> Chosen:
        """Writes the chosen answer over `outputs` and `twins`.

        An answer can be tested only if the operands are not open themselves.
        """
        wanted, numbers = self.wanted, self._numbered(rule, outputs)
        marks = {at: found for at, found in rule.marks(outputs, twins).items() if found.any()}
        if not marks:
            return Chosen()
        theirs = {
            at: values.to(outputs[at].device)
            for at, values in wanted.theirs.get(self._serial, {}).items()
            if can_test and at in marks and values.shape == outputs[at].shape
        }
        answer, is_settled = rule.nearest(outputs, theirs) if theirs else ({}, False)
        is_draw = isinstance(rule, draws.Draws)
        is_settled |= is_draw and wanted.keeps_draws
        if wanted.sample is not None and self._serial <= wanted.last_serial and not is_settled:
            answer = rule.sample(outputs, Sample(wanted.sample, self._serial, wanted.loosened))
        _write(answer, outputs)
        for run, tensors in enumerate(twins):
            for at, values in rule.follow(outputs, tensors, run).items():
                tensors[at] = values
        if is_settled:
            return Chosen()
        marks = {at: found for at, found in marks.items() if at not in rule.settled}
        self.subjects.add(rule.subject)
        self.is_covered &= rule.is_covered
        self.is_bounded &= rule.is_bounded
        self.is_binary &= rule.is_binary
        self.needs_runs |= rule.needs_runs
        origins = {
            at: Origin(self._serial, at, layout_of(outputs[at]), outputs[at].dtype, is_draw)
            for at in marks
            if not (outputs[at].is_conj() or outputs[at].is_neg())
        }
        return Chosen(marks, origins, {} if numbers is None else dict.fromkeys(marks, numbers))

    def _numbered(self, rule: OpenAnswer, outputs: list[Tensor]) -> Tensor | None:
        """The number of each independent draw. It also holds each to what is known of it."""
        if not (isinstance(rule, draws.Draws) and rule.is_independent):
            return None
        first, count = (
            self._first_draws.setdefault(self._serial, self.draw_count + 1),
            outputs[0].numel(),
        )
        self.draw_count = max(self.draw_count, first + count - 1)
        numbers = torch.arange(first, first + count, device="cpu").view(outputs[0].shape)
        narrowed = self.wanted.narrowed
        if isinstance(rule, draws.SupportedDraws) and narrowed is not None:
            known = numbers.where(numbers < narrowed.shape[1], 0)  # column 0 narrows nothing
            _write(rule.narrow(outputs, narrowed[:, known], self._serial), outputs)
        return numbers.to(outputs[0].device)


def _write(answer: Answer, outputs: list[Tensor]) -> None:
    for at, values in answer.items():
        assign(outputs[at], values)
