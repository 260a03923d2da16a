"""Follows each random draw through the operators that keep elements apart."""

import contextlib
import functools
from typing import Any

import torch
from torch import Tensor

from harness.worker.oracle.shadow.marks import Mark
from harness.worker.oracle.shadow.memory import Shadow
from harness.worker.oracle.shadow.operators import REFUSALS, SELECTORS, Invocation
from harness.worker.oracle.tensors import tensors_in

_SEVERAL = -1  # an open element that does not follow from one draw alone; a closed one has 0


class Lineage:
    """It reads the operands before eager overwrites them. `marks` has each one's, by its id."""

    def __init__(self, call: Invocation, shadow: Shadow, marks: dict[int, Tensor]) -> None:
        self._found: list[Tensor] = []
        self._is_open = any(bool((found > Mark.ROUNDED).any()) for found in marks.values())
        numbered = {id(t): shadow.draws(t) for t in call.read if id(t) in marks and self._is_open}
        if all(draws is None for draws in numbered.values()):
            return
        operands = {key: _of_operand(draws, marks[key]) for key, draws in numbered.items()}
        with contextlib.suppress(*REFUSALS):
            if call.is_pointwise or call.name == "aten::_to_copy":
                self._found = [functools.reduce(_joined, operands.values())]
            elif call.is_movement:
                self._found = _moved(call, operands)

    def of(self, at: int, output: Tensor, own: Tensor | None) -> Tensor | None:
        """For the output at position `at`. `own` numbers the draws of this very call."""
        if at < len(self._found):
            with contextlib.suppress(RuntimeError):  # it has another shape
                return self._found[at].to(output.device).expand(output.shape).clamp(min=0)
        return None if self._is_open else own


def _of_operand(draws: Tensor | None, marks: Tensor) -> Tensor:
    several = torch.full_like(marks, _SEVERAL, dtype=torch.int64)
    return (several if draws is None else draws.where(draws > 0, several)) * (marks > Mark.ROUNDED)


def _joined(a: Tensor, b: Tensor) -> Tensor:
    return torch.where(a == 0, b, a.where((b == 0) | (b == a), _SEVERAL))


def _moved(call: Invocation, operands: dict[int, Tensor]) -> list[Tensor]:
    selectors = tensors_in([value for name, value in call.arguments.items() if name in SELECTORS])
    if call.name.startswith("aten::as_strided") or any(operands[id(t)].any() for t in selectors):
        return []

    def change(name: str, leaf: Any) -> Any:
        if isinstance(leaf, Tensor) and name not in SELECTORS:
            return operands.get(id(leaf), torch.zeros_like(leaf, dtype=torch.int64)).clone()
        return 0 if name == "value" else leaf

    return tensors_in(call(change))
