"""Which elements of an operator's outputs follow from the marked elements of its operands."""

import contextlib
import functools
from typing import Any

import torch
from torch import Tensor

from harness.ops.op import Tag
from harness.worker.oracle.arithmetic import differing, is_inexact, widen
from harness.worker.oracle.shadow.marks import Mark, combined, marked, mixed, worst_of
from harness.worker.oracle.shadow.operators import REFUSALS, SELECTORS, Invocation
from harness.worker.oracle.tensors import has_memory, tensors_in

_POISONS = (torch.nan, 1e30, -1e30)


class Reach:
    """It reads the operands before eager overwrites them. `marks` has each one's, by its id."""

    def __init__(self, call: Invocation, marks: dict[int, Tensor]) -> None:
        self._call, self._marks = call, marks
        self.worst = max(map(worst_of, marks.values()), default=Mark.MOVED)
        given = (value for name, value in call.arguments.items() if name in SELECTORS)
        self._selectors = [t for t in tensors_in(list(given)) if id(t) in marks]
        self._found: list[Tensor] = []
        with contextlib.suppress(*REFUSALS):
            if call.is_movement:
                self._found = self._moved()
            elif self.worst > Mark.ROUNDED and not call.is_pointwise and not call.is_random:
                self._found = self._poisoned()

    def of(self, at: int, blank: Tensor) -> Tensor:
        """The marks that the output at position `at` inherits. `blank` has its shape and device."""
        operands = [marks.to(blank.device) for marks in self._marks.values()]
        if at < len(self._found) and _fits(self._found[at], blank):
            return torch.maximum(blank, self._found[at].to(blank))
        if self._call.is_pointwise and all(_fits(marks, blank) for marks in operands):
            return functools.reduce(combined, operands, blank)
        lanes = self._lanes(blank)
        return blank + mixed(self.worst) if lanes is None else self._narrowed(lanes)

    def _narrowed(self, reached: Tensor) -> Tensor:
        return marked(mixed(self.worst), reached).clamp(min=min(self.worst, Mark.ROUNDED))

    def _moved(self) -> list[Tensor]:
        """Move the marks as the operator moves the values."""
        call = self._call
        if call.name == "aten::_to_copy":
            return [self._marks[id(call.read[0])]]
        unsure = [t for t in self._selectors if worst_of(self._marks[id(t)]) > Mark.ROUNDED]
        if call.name.startswith("aten::as_strided") or (unsure and not call.has(Tag.LOOKUP)):
            return []

        def change(name: str, leaf: Any) -> Any:
            if isinstance(leaf, Tensor) and name not in SELECTORS:
                marks = self._marks.get(id(leaf))
                return (
                    torch.zeros(leaf.shape, device=leaf.device) if marks is None else marks.float()
                )
            return 0 if name == "value" else leaf

        if not unsure:
            return tensors_in(call(change))
        if any(index.dtype in (torch.bool, torch.uint8) for index in unsure):
            return []  # a mask decides the shape
        worst = self.worst if len(unsure) == 1 else mixed(self.worst)
        others = (m for key, m in self._marks.items() if key != id(unsure[0]))
        worst = mixed(worst) if any(worst_of(m) > Mark.ROUNDED for m in others) else worst
        return [torch.maximum(call(change), marked(worst, self._looked_up(unsure)))]

    def _looked_up(self, unsure: list[Tensor]) -> Tensor:
        """The outputs that change when the marked indices do."""

        def with_indices_at(value: int) -> Any:
            def change(name: str, leaf: Any) -> Any:
                if any(leaf is index for index in unsure) and name in SELECTORS:
                    return leaf.masked_fill(self._marks[id(leaf)] > Mark.ROUNDED, value)
                if isinstance(leaf, Tensor) and name not in SELECTORS:
                    ramp = torch.arange(leaf.numel(), dtype=torch.float64, device=leaf.device)
                    return ramp.view(leaf.shape)
                return leaf

            return self._call(change)

        return torch.ne(with_indices_at(0), with_indices_at(1))

    def _poisoned(self) -> list[Tensor]:
        """Where a NaN in the marked elements leads, if nothing else changes with those elements."""
        call = self._call
        unsure = {key for key, marks in self._marks.items() if worst_of(marks) > Mark.ROUNDED}
        # LAPACK may hang on a NaN.
        if call.has(Tag.FACTORS) or "linalg" in call.name.replace("linalg_vector", ""):
            return []
        if any(id(t) in unsure for t in self._selectors) or not all(map(has_memory, call.read)):
            return []

        def run(poison: float | None) -> list[Tensor]:
            def change(_: str, leaf: Any) -> Any:
                if isinstance(leaf, torch.dtype) and leaf.is_floating_point:
                    return torch.float64
                if not isinstance(leaf, Tensor):
                    return leaf
                twin = (widen(leaf) if is_inexact(leaf) or id(leaf) in unsure else leaf).clone()
                if id(leaf) in unsure:  # uninitialised memory may hold a NaN already
                    twin.masked_fill_(self._marks[id(leaf)] > Mark.ROUNDED, poison or 1.0)
                given[id(leaf)] = twin
                return twin

            given: dict[int, Tensor] = {}
            return outputs_of(call, call(change), [given[id(target)] for target in call.written])

        plain, *poisoned = map(run, (None, *_POISONS))
        found = []
        for at, output in enumerate(plain):
            reached = poisoned[0][at].isnan()
            changed = (differing(output, other[at]) for other in poisoned)
            if not is_inexact(output) or any((where & ~reached).any() for where in changed):
                break
            if not reached.any() and call.has(Tag.TESTING, Tag.SELECTING):
                break
            found.append(self._narrowed(reached))
        return found

    def _lanes(self, blank: Tensor) -> Tensor | None:
        """For an operator that works along one dim, the outputs of the lanes that hold a mark."""
        call, dim = self._call, self._call.get("dim")
        if not call.has(Tag.PICKS_ALONG_DIM, Tag.REDUCTION) or len(self._marks) != 1:
            return None
        [marks] = self._marks.values()
        if dim is None or self.worst <= Mark.ROUNDED or not marks.dim() or not marks.numel():
            return None
        lanes = (marks.amax(dim, keepdim=True) > Mark.ROUNDED).to(blank.device)
        if lanes.numel() == blank.numel():
            return lanes.reshape(blank.shape)
        return lanes.expand(blank.shape) if _fits(lanes, blank) else None


def outputs_of(call: Invocation, result: Any, written: list[Tensor]) -> list[Tensor]:
    # A kernel may return gradients that were not asked for, in one dtype and not in another.
    if call.name.endswith("_backward") and (mask := call.arguments.get("output_mask")):
        result = [output for output, is_wanted in zip(result, mask, strict=False) if is_wanted]
    returned = tensors_in(result)
    return returned + [target for target in written if not any(target is r for r in returned)]


def _fits(operand: Tensor, result: Tensor) -> bool:
    sizes = zip(reversed(operand.shape), reversed(result.shape), strict=False)
    return operand.dim() <= result.dim() and all(a in (1, b) for a, b in sizes)
