"""Answers of which only the range is known."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from harness.worker.oracle.answers.answer import Answer, OpenAnswer, Sample
from harness.worker.oracle.arithmetic import is_inexact, widen
from harness.worker.oracle.shadow.marks import Mark, marked
from harness.worker.oracle.shadow.memory import Shadow
from harness.worker.oracle.shadow.operators import Invocation


class Support(NamedTuple):
    low: Any
    high: Any
    is_discrete: bool = False


class InRange(OpenAnswer):
    """Each element of one output lies in the support, whatever the others are."""

    support: Support
    position = 0

    def marks(self, outputs: list[Tensor], twins: list[list[Tensor]]) -> Answer:
        output = outputs[self.position]
        self._low, self._high = (
            torch.as_tensor(end, dtype=torch.float64, device=output.device).expand(output.shape)
            for end in self.support[:2]
        )
        marks = marked(Mark.IN_RANGE, self._low < self._high)
        if self.support.is_discrete:
            few = self.marks_for(self._high - self._low + 1)
            marks = few.clamp(max=Mark.IN_RANGE)
            self.is_binary = bool((self._high - self._low <= 1).all())
        return {self.position: marks}

    def sample(self, outputs: list[Tensor], sample: Sample) -> Answer:
        return self.answer(self._point(sample), outputs)

    def _point(self, sample: Sample) -> Tensor:
        width = self._high - self._low
        if self.support.is_discrete:
            return self._low + sample.below(width + 1)
        return self._low + sample.quantiles(width) * width

    def nearest(self, outputs: list[Tensor], theirs: Answer) -> tuple[Answer, bool]:
        if self.position not in theirs:
            return {}, False
        values, own = theirs[self.position], outputs[self.position]
        valid = (values >= self._low.to(own.dtype)) & (values <= self._high.to(own.dtype))
        if self.support.is_discrete:
            valid &= values.double().frac() == 0
        return self.answer(values.where(valid, own), outputs), True

    def answer(self, values: Tensor, outputs: list[Tensor]) -> Answer:
        return {self.position: values}


class UnsortedBoundaries(InRange):
    """A search in boundaries that are out of order may end anywhere among them."""

    subject = "a search in unsorted boundaries"

    def __init__(self, call: Invocation, shadow: Shadow) -> None:
        edges = call.get("boundaries", call.get("sorted_sequence"))
        sorter = call.get("sorter")
        self._edges = edges.clone() if sorter is None else edges.gather(-1, sorter)

    def marks(self, outputs: list[Tensor], twins: list[list[Tensor]]) -> Answer:
        edges, own = self._edges, outputs[0]
        edges = widen(edges) if is_inexact(edges) else edges
        self._unsorted = ~(edges[..., 1:] >= edges[..., :-1]).all(-1, keepdim=edges.dim() > 1)
        low, high = (own.masked_fill(self._unsorted, end) for end in (0, edges.shape[-1]))
        self.support = Support(low, high, is_discrete=True)
        return super().marks(outputs, twins)

    def follow(self, outputs: list[Tensor], twins: list[Tensor], run: int) -> Answer:
        return {0: outputs[0].where(self._unsorted, twins[0])}
