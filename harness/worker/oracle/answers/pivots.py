"""Where the candidates for a pivot are equal up to rounding, an LU factorisation may take any."""

import math

import torch
from torch import Tensor

from harness.worker.oracle.answers.answer import Answer, Sample
from harness.worker.oracle.answers.factors import Factors
from harness.worker.oracle.arithmetic import widen
from harness.worker.oracle.shadow.marks import Mark, marked


class Lu(Factors):
    """Of `linalg.lu`, which gives P, L and U."""

    subject = "the pivots of a matrix"
    pivots, parts = 0, 3  # the position of the pivots among the outputs, and how many are factors

    def marks(self, outputs: list[Tensor], twins: list[list[Tensor]]) -> Answer:
        own = outputs[self.pivots]
        self._others = [run for run in twins if (run[self.pivots] != own).any()]
        is_open = bool(self._others)
        return {
            at: marked(Mark.MIXED, torch.full_like(output, is_open, dtype=torch.bool))
            for at, output in enumerate(outputs[: self.parts])
        }

    def sample(self, outputs: list[Tensor], sample: Sample) -> Answer:
        return dict(enumerate(self._others[sample.number % len(self._others)][: self.parts]))

    def nearest(self, outputs: list[Tensor], theirs: Answer) -> tuple[Answer, bool]:
        if len(theirs) < self.parts:
            return {}, False
        unpacked = self._unpacked(theirs)
        return (theirs if unpacked and self._fits(*map(widen, unpacked)) else {}), True

    def follow(self, outputs: list[Tensor], twins: list[Tensor], run: int) -> Answer:
        factors = enumerate(outputs[: self.parts])
        return {at: output.to(twins[at].dtype, copy=True) for at, output in factors}

    def _unpacked(self, answer: Answer) -> tuple[Tensor, ...]:
        """P, L and U; nothing if `answer` stands for none."""
        return answer[0], answer[1], answer[2]

    def _fits(self, p: Tensor, lower: Tensor, upper: Tensor) -> bool:
        ones = torch.eye(*lower.shape[-2:], device=lower.device)
        has_form = ((p == 0) | (p == 1)).all() and self._orthonormal(p) == 0
        has_form = has_form and (lower.triu() == ones).all() and (upper.tril(-1) == 0).all()
        # Each pivot is the largest of its column, which LAPACK measures by |real| + |imag|.
        largest = math.sqrt(2) if lower.is_complex() else 1
        is_pivoted = (lower.abs() <= largest + self._limit).all()
        return bool(
            has_form and is_pivoted and self._gap(p @ lower @ upper, self._matrix) <= self._limit
        )


class PackedLu(Lu):
    """Of `linalg.lu_factor_ex`, which gives L and U in one matrix, and the rows that it swapped."""

    pivots, parts = 1, 2

    def _unpacked(self, answer: Answer) -> tuple[Tensor, ...]:
        packed, swaps = answer[0], answer[1]
        is_inside = ((swaps >= 1) & (swaps <= packed.shape[-2])).all()
        return tuple(torch.lu_unpack(packed, swaps.contiguous())) if is_inside else ()
