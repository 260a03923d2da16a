"""What has left the tensors for Python, numpy or a shape, where no perturbed run can follow it.

Anything may follow from it then. Other runs, with other values there, show what really does.
"""

from dataclasses import dataclass, field

import torch

from harness.worker.oracle.arithmetic import roundoff
from harness.worker.oracle.shadow.marks import Mark, mixed


@dataclass(slots=True)
class Escapes:
    worst: Mark = Mark.MOVED  # every element has at least this mark
    branches: tuple[bool, ...] = ()  # those taken on an open answer, or on a rounding difference
    has_rounding: bool = False  # something that has left depends on how the operators round
    roundoff: float = 0.0  # of the coarsest type among them
    spreads: dict[complex, float] = field(default_factory=dict)  # of each float, by its value

    def branch(self, mark: Mark, taken: bool) -> None:
        """A truth value that follows from an open answer, or that rounding decides."""
        self.branches += (taken,)
        self.worst = max(self.worst, Mark.ONE_OF_FEW)
        self.has_rounding |= mark == Mark.MAGNIFIED

    def size(self, mark: Mark) -> None:
        """An integer, on which the perturbed runs agree unless `mark` says otherwise."""
        if mark > Mark.ROUNDED:
            self.value(mark)

    def floats(self, mark: Mark, dtype: torch.dtype) -> None:
        """What is computed from them outside may be no more exact than their type."""
        self.roundoff = max(self.roundoff, min(roundoff(dtype), roundoff(torch.float32)))
        self.value(mark)

    def value(self, mark: Mark) -> None:
        """Python may round even an exact one."""
        self.has_rounding |= mark in (Mark.ROUNDED, Mark.MAGNIFIED)
        self.worst = max(
            self.worst, Mark.MIXED if mark == Mark.MAGNIFIED else mixed(mark), Mark.ROUNDED
        )

    @property
    def least(self) -> Mark:
        """Of an element that is not open itself. A rounded float may have gone into it."""
        return Mark.MIXED if self.worst == Mark.ROUNDED and self.has_rounding else self.worst
