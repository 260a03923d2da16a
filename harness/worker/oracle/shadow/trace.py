"""The shadow of one operator call: the marks and the perturbed copies of its outputs."""

from typing import Any

import torch
from torch import Tensor

from harness.ops.op import Tag
from harness.worker.oracle.answers.choices import Choices, Chosen
from harness.worker.oracle.arithmetic import differing, is_inexact, widen
from harness.worker.oracle.shadow import undefined
from harness.worker.oracle.shadow.lineage import Lineage
from harness.worker.oracle.shadow.marks import UNDEFINED, Mark, is_open, marked
from harness.worker.oracle.shadow.memory import Shadow, fresh_mark
from harness.worker.oracle.shadow.operators import Invocation, in_backward
from harness.worker.oracle.shadow.perturbation import Perturbation
from harness.worker.oracle.shadow.reach import Reach, outputs_of
from harness.worker.oracle.tensors import (
    assign,
    has_memory,
    layout_of,
    storage_key,
)

_WORK_OF_A_CALL = 2000  # it costs as much as so many elements do


class Trace:
    """It reads the operands before eager overwrites them."""

    def __init__(self, call: Invocation, shadow: Shadow, choices: Choices, serial: int) -> None:
        self.call, self.shadow, self.choices = call, shadow, choices
        self.place = serial, call.op
        for tensor in (*call.read, *call.written):
            shadow.notice_writes(tensor)
        marks = {id(t): shadow.marks(t) for t in call.read if not self._is_followed(t)}
        self.reach = Reach(call, marks)
        self.lineage = Lineage(call, shadow, marks)
        self.racing = {id(target): undefined.racing_writes(call, target) for target in call.written}
        self.undefined = undefined.undefined_part(call)
        self.rule = choices.rule_for(call, shadow)
        self.perturbation = Perturbation(call, shadow, serial, self.reach.worst)
        self.runs = self.perturbation.run_all()
        if call.has(Tag.UNBOUNDED) and call.read:
            operands = [call.get("other")] if "other" in call.arguments else call.read
            if any(is_open(marks[id(t)]).any() for t in operands if id(t) in marks):
                choices.is_bounded = False

    def _is_followed(self, tensor: Tensor) -> bool:
        """A pool's backward follows each perturbed run's own indices, so a near tie becomes a spread.

        Otherwise the zeros of one ReLU would leave every gradient before the pool open.
        """
        call = self.call
        is_pool = call.name.endswith("_backward") and "max_pool" in call.name
        if not (is_pool and tensor is call.arguments["indices"]):
            return False
        operand = self.shadow.marks(call.arguments["self"])
        return bool(operand.numel()) and int(operand.max()) == Mark.ROUNDED

    def finish(self, result: Any) -> None:
        call, shadow, worst = self.call, self.shadow, self.reach.worst
        outputs = outputs_of(call, result, call.written)
        shadow.work += _WORK_OF_A_CALL + sum(layout_of(output).numel for output in outputs)
        if isinstance(result, int | float | complex):
            self._escape(result)
        elif any(is_inexact(output) and not has_memory(output) for output in outputs):
            shadow.escapes.value(worst)  # into a sparse or nested tensor, which has no shadow
        if call.has(Tag.UNTRACKED_VIEWS):
            shadow.note_untracked_views(call.read[0])
        if any(map(shadow.is_untracked, call.written)):
            shadow.escapes.size(Mark.UNTRACKED)
        shadow.written.update(storage_key(t) for t in call.written if has_memory(t))
        if torch.Tag.dynamic_output_shape in call.op.tags and self._may_change_shape:
            shadow.escapes.size(worst)
        runs = [tensors for _, tensors in self.runs if len(tensors) == len(outputs)]
        if any(t.shape != o.shape for run in runs for t, o in zip(run, outputs, strict=True)):
            shadow.escapes.size(Mark.MAGNIFIED)  # the shape depends on the values
            runs = []
        operands = {storage_key(t) for t in call.tensors if has_memory(t)}
        for output in filter(has_memory, outputs):
            if storage_key(output) not in operands:
                shadow.allocate(output, is_blank=call.has(Tag.UNINITIALISED))
        if not self._is_exact:
            shadow.detours.note_tensors(self.place, outputs, runs)
        chosen = self._choose(outputs, runs)
        for at, output in enumerate(outputs):
            if has_memory(output):
                self._record(output, at, [run[at] for run in runs], chosen.marks.get(at))
                shadow.set_draws(output, self.lineage.of(at, output, chosen.draws.get(at)))
                shadow.note_write(output, chosen.origins.get(at))

    def _escape(self, result: Any) -> None:
        """A number or a truth value goes to Python."""
        escapes, others = self.shadow.escapes, [number for number, _ in self.runs]
        self.shadow.detours.note_number(self.place, result, others)
        if isinstance(result, float | complex):
            read = self.call.read
            escapes.floats(self.reach.worst, read[0].dtype if read else torch.float64)
            escapes.spreads[result] = max((abs(other - result) for other in others), default=0)
            return
        mark = max(self.reach.worst, Mark(Mark.MAGNIFIED * any(x != result for x in others)))
        if isinstance(result, bool) and Mark.MAGNIFIED <= mark <= Mark.MIXED:
            escapes.branch(mark, result)
            self.shadow.detours.branches.add(self.place)
        else:
            escapes.size(mark)

    @property
    def _may_change_shape(self) -> bool:
        if not self.call.is_movement:
            return True
        masks = (t for t in self.call.read[1:] if t.dtype == torch.bool)
        return any((self.shadow.marks(mask) > Mark.ROUNDED).any() for mask in masks)

    def _choose(self, outputs: list[Tensor], runs: list[list[Tensor]]) -> Chosen:
        if self.rule is None or not outputs or not all(map(has_memory, outputs)):
            return Chosen()
        return self.choices.make(
            self.rule, outputs, runs, can_test=self.reach.worst < Mark.ONE_OF_FEW
        )

    def _record(self, output: Tensor, at: int, twins: list[Tensor], own: Tensor | None) -> None:
        """`own` has the marks of what this very call leaves open."""
        call, shadow = self.call, self.shadow
        marks = self.reach.of(
            at, torch.zeros(output.shape, dtype=torch.uint8, device=output.device)
        )
        if not twins and not call.is_random and (marks == Mark.MAGNIFIED).any():
            marks[marks == Mark.MAGNIFIED] = Mark.MIXED
            shadow.escapes.has_rounding = True

        def at_least(mark: Mark, where: Tensor | bool = True) -> None:
            marks.clamp_(min=marked(mark, torch.as_tensor(where, device=marks.device)))

        rounded = self._rounded(output, twins)
        if is_inexact(output):
            at_least(Mark.COMPUTED, not call.is_movement and not self._is_constant)
            at_least(Mark.ROUNDED, rounded)
        else:
            marks[marks <= Mark.ROUNDED] = Mark.MOVED
            if not self._is_exact:
                for twin in twins:
                    at_least(Mark.MAGNIFIED, twin != output)
        rounded = (marks == Mark.ROUNDED) | rounded
        if own is not None:
            at_least(Mark.MIXED, (own > 0) & (marks >= Mark.ONE_OF_FEW))
            marks.clamp_(min=own)
        at_least(Mark.OVERLAP, self.racing.get(id(output), False))
        at_least(Mark.SPLIT_GRADIENT, shadow.splits_gradient and in_backward())
        at_least(*self.undefined(output))
        at_least(fresh_mark(), call.has(Tag.UNINITIALISED))
        shadow.set_marks(output, marks)
        if marks.numel() and marks.max() >= min(UNDEFINED):
            shadow.met.update(map(Mark, marks.unique().tolist()))
        self._store(output, twins, rounded)
        if (run := self.choices.wanted.followed_run) is not None and shadow.has_perturbed(output):
            followed = shadow.perturbed(output)[run % shadow.run_count].to(output.dtype)
            assign(output, followed.where(marks > Mark.COMPUTED, output))

    @property
    def _is_exact(self) -> bool:
        """Of a call that gives integers or truth values."""
        call = self.call
        return self.reach.worst == Mark.MOVED and call.is_pointwise and not call.converts_to_half

    @property
    def _is_constant(self) -> bool:
        return self.call.has(Tag.CONSTANT, Tag.UNINITIALISED)

    def _rounded(self, output: Tensor, twins: list[Tensor]) -> Tensor | bool:
        """Where this call itself rounds."""
        if not is_inexact(output) or (self.call.is_random and not self.call.read):
            return False
        if self.perturbation.always_rounds or not twins:
            return not self._is_constant and not self.call.is_movement
        return differing(widen(output), twins[0])

    def _store(self, output: Tensor, twins: list[Tensor], rounded: Tensor) -> None:
        shadow = self.shadow
        if not output.numel():
            return
        if is_inexact(output):
            for run, target in enumerate(shadow.perturbed(output)):
                value = widen(twins[run] if twins else output)
                assign(target, self.perturbation.rounded(value, output, rounded, run))
        elif shadow.has_perturbed(output) or self._disagree(output, twins):
            for run, target in enumerate(shadow.perturbed(output)):
                assign(target, twins[run] if twins else output)
        else:
            shadow.forget_perturbed(output)

    def _disagree(self, output: Tensor, twins: list[Tensor]) -> bool:
        return not self._is_exact and any((twin != output).any() for twin in twins)
