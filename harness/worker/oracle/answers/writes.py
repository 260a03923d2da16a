"""An indexed assignment that writes to an element more than once keeps one of those values."""

import math

import torch
from torch import Tensor

from harness.worker.oracle.answers.answer import Answer, OpenAnswer, Sample
from harness.worker.oracle.arithmetic import distance, widen
from harness.worker.oracle.shadow.memory import Shadow
from harness.worker.oracle.shadow.operators import Invocation


class RepeatedIndices(OpenAnswer):
    subject = "which value a repeated index keeps"

    def __init__(self, call: Invocation, shadow: Shadow) -> None:
        given = self._given = call.arguments
        self._call = call
        source = next((given[n] for n in ("src", "source", "values") if n in given), None)
        source = given["self"] if "output_size" in given else source if call.is_movement else None
        self._sources = [] if source is None else [source, *shadow.perturbed_to_read(source)]
        self._sources = [tensor.clone() for tensor in self._sources]

    def _pair_up(self, output: Tensor) -> Tensor:
        """The flat position of each write. The sources are left flat, in the same order."""
        given = self._given
        places = torch.arange(output.numel(), device=output.device).view(output.shape)
        if "output_size" in given:
            plane, indices = math.prod(given["output_size"]), given["indices"]
            planes = places.view(-1, plane)
            targets = planes.gather(1, indices.reshape(len(planes), -1))
        elif "values" in given:
            targets = torch.ops.aten.index.Tensor(places, given["indices"])
            self._sources = [_broadcast(source, targets) for source in self._sources]
        elif "src" in given:
            targets = places.gather(given["dim"], given["index"].long())
            corner = tuple(slice(size) for size in targets.shape)
            self._sources = [s[corner] if s.dim() == len(corner) else s for s in self._sources]
        elif "dim" in given:
            targets = places.index_select(given["dim"], given["index"])
        else:
            targets = places.take(given["index"])
        targets, order = targets.reshape(-1).sort(stable=True)
        self._sources = [source.reshape(-1).to(order.device)[order] for source in self._sources]
        return targets

    def marks(self, outputs: list[Tensor], twins: list[list[Tensor]]) -> Answer:
        [output] = outputs
        if not self._sources or self._sources[0].numel() < 2 or not output.numel():
            return {}
        self._targets = self._pair_up(output)
        self._counts = torch.bincount(self._targets, minlength=output.numel())
        self._first = self._counts.cumsum(0) - self._counts
        return {0: self.marks_for(self._counts).view(output.shape)}

    def sample(self, outputs: list[Tensor], sample: Sample) -> Answer:
        winners = self._first + sample.below(self._counts).long()
        return self._keeping(winners, self._sources[0], outputs[0])

    def nearest(self, outputs: list[Tensor], theirs: Answer) -> tuple[Answer, bool]:
        return self._keeping(self._closest(theirs[0]), self._sources[0], outputs[0]), True

    def follow(self, outputs: list[Tensor], twins: list[Tensor], run: int) -> Answer:
        return self._keeping(self._closest(outputs[0]), self._sources[1 + run], twins[0])

    def _closest(self, result: Tensor) -> Tensor:
        """For each element of `result`, the write to it with the nearest value."""
        kept, source = result.reshape(-1)[self._targets], self._sources[0]
        gaps = distance(widen(kept), widen(source)) + (kept != source)  # float64 may lose digits
        order = gaps.argsort(stable=True)
        order = order[self._targets[order].argsort(stable=True)]
        return order[self._first.clamp(max=len(order) - 1)]

    def _keeping(self, winners: Tensor, source: Tensor, output: Tensor) -> Answer:
        kept = source[winners.clamp(max=len(source) - 1)].view(output.shape).to(output)
        return {0: kept.where(self._counts.view(output.shape) > 1, output)}


def _broadcast(values: Tensor, targets: Tensor) -> Tensor:
    """As an assignment does it, which drops leading dims of size 1."""
    extra = max(values.dim() - targets.dim(), 0)
    return values.reshape(values.shape[extra:]).expand(targets.shape)
