"""What the shadow run asks of an operator call that has several valid answers."""

import abc
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from harness.worker.oracle.shadow.marks import Mark, marked

Answer = dict[int, Tensor]  # by position among the operator's outputs
FEW = 16  # a sweep has this many steps between its two ends
SWEEP = FEW + 2
SAMPLES = SWEEP + 6
ENDS = (0, SWEEP - 1)


@dataclass(frozen=True, slots=True)
class Sample:
    """One run's way to choose. The first runs sweep the choices in order; the rest draw freely."""

    number: int
    serial: int
    loosened: int = 0

    @property
    def sweeps(self) -> bool:
        return self.number < SWEEP

    @property
    def is_fair(self) -> bool:
        """Whether it draws as the operator does, and not evenly over the whole support."""
        return self.number >= SAMPLES

    @property
    def seed(self) -> int:
        return self.serial * 2 * SAMPLES + self.number

    def uniform(self, like: Tensor) -> Tensor:
        return _uniform(like, self.seed)

    def quantiles(self, like: Tensor) -> Tensor:
        """From 0 to 1. Along the sweep each element's rises, and falls once into each sixteenth."""
        if not self.sweeps:
            return self.uniform(like)
        return ((self.number - 1 + _uniform(like, -1 - self.serial)) / FEW).clamp(0, 1)

    def below(self, counts: Tensor) -> Tensor:
        """An integer below each count. A sweep meets all of them, if there are few."""
        steps = self.quantiles(counts)
        if self.sweeps:  # evenly spaced, or a value could fall between two steps
            steps = torch.where(counts <= FEW, min(max((self.number - 0.5) / FEW, 0), 1), steps)
        return torch.minimum((steps * counts).floor(), counts - 1).clamp(min=0)


def _uniform(like: Tensor, seed: int) -> Tensor:
    generator = torch.Generator().manual_seed(seed)
    draw = torch.rand(like.shape, generator=generator, dtype=torch.float64, device="cpu")
    return draw.to(like.device)


class OpenAnswer(abc.ABC):
    """Made before the call, since that may overwrite the operands. `twins` are the outputs of each
    perturbed run."""

    subject: ClassVar[str]
    # Whether the samples meet every value that one element of it can take, or come close to it.
    is_covered = True
    is_bounded = True
    needs_runs = False  # its samples come from the perturbed runs
    is_binary = False  # each element has two values, which the ends of the sweep take
    settled: frozenset[int] = frozenset()  # the outputs that `nearest` has closed, if not all

    @abc.abstractmethod
    def marks(self, outputs: list[Tensor], twins: list[list[Tensor]]) -> Answer:
        """The marks of the outputs that are open, given eager's own. It is asked first."""

    @abc.abstractmethod
    def sample(self, outputs: list[Tensor], sample: Sample) -> Answer:
        """Another valid answer."""

    @abc.abstractmethod
    def nearest(self, outputs: list[Tensor], theirs: Answer) -> tuple[Answer, bool]:
        """The valid answer that is most like a backend's, and whether that leaves nothing open."""

    def follow(self, outputs: list[Tensor], twins: list[Tensor], run: int) -> Answer:
        """One perturbed run's outputs, had it made the choices in `outputs`."""
        return {}

    def marks_for(self, counts: Tensor) -> Tensor:
        """For elements that each have so many values."""
        self.is_covered &= bool((counts <= FEW).all())
        return marked(Mark.ONE_OF_FEW, counts > 1).masked_fill(counts > FEW, Mark.MIXED)
