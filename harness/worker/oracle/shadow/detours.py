"""Where a perturbed run has got another integer, truth value or Python number than eager.

A sample of a large case has no shadow memory. It takes these detours, and so shows what follows from them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from harness.worker.oracle.arithmetic import is_inexact
from harness.worker.oracle.tensors import assign, has_memory

Place = tuple[int, Any]  # the serial of an operator call, and the operator


@dataclass(slots=True)
class Detours:
    branches: set[Place] = field(default_factory=set)  # the calls that decide an open one
    _numbers: dict[Place, Sequence[Any]] = field(default_factory=dict)  # by run
    # By output and then by run: the flat places at which it differs, and its values there.
    _elements: dict[tuple[Place, int, Any], list[tuple[Tensor, Tensor]]] = field(
        default_factory=dict
    )

    def note_number(self, place: Place, own: Any, others: Sequence[Any]) -> None:
        if any(other != own for other in others):
            self._numbers[place] = others

    def note_tensors(self, place: Place, outputs: list[Tensor], runs: list[list[Tensor]]) -> None:
        for at, output in enumerate(outputs):
            if is_inexact(output) or not has_memory(output):
                continue
            twins = [run[at].flatten() for run in runs]
            places = [(twin != output.flatten()).nonzero().flatten() for twin in twins]
            if any(map(len, places)):
                changes = [(where, twin[where]) for where, twin in zip(places, twins, strict=True)]
                self._elements[place, at, output.shape] = changes

    def take(self, place: Place, run: int, result: Any, outputs: list[Tensor]) -> Any:
        """Gives the call's result in that run, and writes its elements over `outputs`."""
        for at, output in enumerate(outputs):
            if has_memory(output) and (changes := self._elements.get((place, at, output.shape))):
                where, values = changes[run % len(changes)]
                changed = output.flatten().index_put((where,), values.to(output.dtype))
                assign(output, changed.view(output.shape))
        numbers = self._numbers.get(place)
        return numbers[run % len(numbers)] if numbers else result
