"""Indices that could as well point at another element of equal value.

Values that differ only by what rounding can explain count as equal.
"""

import math
from typing import Any

import torch
from torch import Tensor

from harness.ops.op import Tag
from harness.worker.oracle.answers.answer import Answer, OpenAnswer, Sample
from harness.worker.oracle.arithmetic import differing
from harness.worker.oracle.shadow.marks import MARGIN, Mark, worst_of
from harness.worker.oracle.shadow.memory import Shadow
from harness.worker.oracle.shadow.operators import Invocation
from harness.worker.oracle.tensors import tensors_in


def _slack(tensor: Tensor, shadow: Shadow) -> Tensor:
    if worst_of(shadow.marks(tensor)) < Mark.ROUNDED:
        return torch.zeros(tensor.shape, dtype=torch.float64, device=tensor.device)
    return (MARGIN * shadow.spread(tensor)).nan_to_num(0, 0)


def _ranks(values: Tensor, slack: Tensor) -> Tensor:
    """Along the last dim, equal for equal values, and for those whose intervals are linked."""
    ordered, order = values.sort(dim=-1, stable=True)
    rises = differing(ordered[..., 1:], ordered[..., :-1])
    if slack.any():
        centre, slack = ordered.double().nan_to_num(1e308, 1e307), slack.gather(-1, order)
        below = (centre + slack).cummax(-1).values
        above = (centre - slack).flip(-1).cummin(-1).values.flip(-1)
        rises &= below[..., :-1] < above[..., 1:]
    ranks = torch.nn.functional.pad(rises.cumsum(-1), (1, 0))
    return torch.empty_like(order).scatter_(-1, order, ranks)


def _totals(ranks: Tensor, amounts: Tensor) -> Tensor:
    """For each element, the sum over those of its rank."""
    return torch.zeros_like(amounts).scatter_add_(-1, ranks, amounts).gather(-1, ranks)


class LaneTies(OpenAnswer):
    """Of sort, topk, median, max and their kin. Everything here has the dim last."""

    subject = "the order of ties"

    def __init__(self, call: Invocation, shadow: Shadow) -> None:
        self._call, operand = call, call.arguments["self"]
        self._dim = call.get("dim")
        self._is_unsorted = call.get("sorted") is False
        self._is_mode = call.name == "aten::mode"
        self._values = self._lanes(operand.clone())
        self._slack = self._lanes(_slack(operand, shadow)) * (not self._is_mode)
        twins = shadow.perturbed_to_read(operand) if self._is_unsorted or self._is_mode else []
        self._twins = [self._lanes(twin.clone()) for twin in twins]

    def _lanes(self, tensor: Tensor) -> Tensor:
        if self._dim is None or not tensor.dim():
            return tensor.reshape(-1)
        return tensor.movedim(self._dim, -1)

    def _picks(self, output: Tensor) -> Tensor:
        keeps_dim = self._dim is not None and output.dim() == self._values.dim()
        return self._lanes(output) if keeps_dim else output.reshape(*self._values.shape[:-1], 1)

    def _shaped(self, picks: Tensor, output: Tensor) -> Tensor:
        keeps_dim = self._dim is not None and output.dim() == picks.dim()
        return picks.movedim(-1, self._dim) if keeps_dim else picks.reshape(output.shape)

    def marks(self, outputs: list[Tensor], twins: list[list[Tensor]]) -> Answer:
        indices, self._at = outputs[-1], len(outputs) - 1
        if indices.dtype != torch.int64 or not (self._at or self._call.has(Tag.REDUCTION)):
            return {}
        if not self._values.numel() or not indices.numel():
            return {}
        self._own, ranks = self._picks(indices).clone(), _ranks(self._values, self._slack)
        ones = torch.ones_like(ranks)
        if self._is_mode:  # any of the commonest values
            sizes = _totals(ranks, ones)
            ranks = (sizes == sizes.amax(-1, keepdim=True)).long() * (ranks.shape[-1] > 1)
        if self._call.has(Tag.PICKS_FIRST) or self._call.get("stable"):
            # Only rounding can break such a tie otherwise.
            size, exact = ranks.shape[-1], _totals(ranks, self._slack) == 0
            ranks = _ranks(ranks * size + exact * (ones.cumsum(-1) - 1), self._slack * 0)
        self._ranks, self._sizes = ranks, _totals(ranks, ones)
        counts = self._sizes.gather(-1, self._own)
        if self._is_unsorted and self._own.shape[-1] > 1:
            has_ties = (counts > 1).any(-1, keepdim=True)
            counts = torch.where(has_ties, 2**31, self._own.shape[-1]).expand(counts.shape)
        marks = self._shaped(self.marks_for(counts), indices)
        return {self._at: marks} | ({0: marks} if self._twins else {})

    def sample(self, outputs: list[Tensor], sample: Sample) -> Answer:
        ranks, sizes = self._ranks, self._sizes
        order = ranks.argsort(dim=-1, stable=True)
        first = torch.searchsorted(ranks.gather(-1, order).contiguous(), ranks.contiguous())
        place = order.argsort(-1) - first  # among its equals
        if not sample.sweeps:
            order = (ranks + sample.uniform(ranks)).argsort(-1)
        else:  # a reflection gives the last where eager gives the first; rotations give the rest
            place = (place + sample.number) % sizes if sample.number else sizes - 1 - place
        successor = order.gather(-1, first + place)
        if self._call.has(Tag.CUMULATIVE):
            sign = 1 if "max" in self._call.name else -1
            return self._answer((sign * ranks * ranks.shape[-1] - successor).cummax(-1)[1], outputs)
        picks = successor.gather(-1, self._own)
        is_free = self._is_unsorted and not self.settled
        return self._answer(picks.roll(sample.number, -1) if is_free else picks, outputs)

    def nearest(self, outputs: list[Tensor], theirs: Answer) -> tuple[Answer, bool]:
        if self._at not in theirs:
            return self._in_order_of(theirs[0], outputs)
        picks, size = self._picks(theirs[self._at]), self._ranks.shape[-1]
        valid = (picks >= 0) & (picks < size)
        got, want = (self._ranks.gather(-1, p.clamp(0, size - 1)) for p in (picks, self._own))
        valid &= got.sort(-1)[0] == want.sort(-1)[0] if self._is_unsorted else got == want
        if self._call.has(Tag.CUMULATIVE):
            valid &= picks <= torch.arange(size, device=picks.device)
        else:
            valid &= (picks.sort(-1)[0].diff() != 0).all(-1, keepdim=True)
            valid = valid.all(-1, keepdim=True)
        return self._answer(picks.where(valid, self._own), outputs), True

    def _in_order_of(self, values: Tensor, outputs: list[Tensor]) -> tuple[Answer, bool]:
        """Only the values are known."""
        if not self._is_unsorted:
            return {}, False
        ascending = self._own.gather(-1, self._values.gather(-1, self._own).argsort(-1))
        picks = ascending.gather(-1, self._picks(values).argsort(-1).argsort(-1))
        self._own, self.settled = picks, frozenset({0})
        return self._answer(picks, outputs), bool((self._sizes.gather(-1, picks) == 1).all())

    def _answer(self, picks: Tensor, outputs: list[Tensor]) -> Answer:
        answer = {0: self._values.gather(-1, picks)} if self._twins else {}
        answer[self._at] = picks
        return {at: self._shaped(part, outputs[at]) for at, part in answer.items()}

    def follow(self, outputs: list[Tensor], twins: list[Tensor], run: int) -> Answer:
        picks = self._picks(outputs[self._at])
        answer = {0: self._twins[run].gather(-1, picks)} if self._twins else {}
        is_tied = (self._sizes.gather(-1, picks) > 1) | self._is_unsorted
        answer[self._at] = picks.where(is_tied, self._picks(twins[self._at]))
        return {at: self._shaped(part, outputs[at]) for at, part in answer.items()}


class WindowTies(OpenAnswer):
    """Of a max pool. An index counts within the plane, which is the last dim of everything here."""

    subject = LaneTies.subject

    def __init__(self, call: Invocation, shadow: Shadow) -> None:
        self._call, operand = call, call.arguments["self"]
        self._rank = 3 if "3d" in call.name else 2
        self._shape = operand.shape
        self._values = operand.flatten(-self._rank).clone()
        self._slack = _slack(operand, shadow).flatten(-self._rank)

    def marks(self, outputs: list[Tensor], twins: list[list[Tensor]]) -> Answer:
        if not self._values.numel() or not outputs[1].numel():
            return {}
        self._own = outputs[1].flatten(-self._rank).clone()
        self._members, inside = self._windows()

        def of_members(values: Tensor) -> Tensor:
            return values.gather(-1, self._members.flatten(-2)).view(self._members.shape)

        values = self._values.double().nan_to_num(1e308, 1e307)  # a NaN wins, even over infinity
        least = (values - self._slack).gather(-1, self._own).unsqueeze(-1)
        self._tied = inside & (of_members(values + self._slack) >= least)
        return {1: self.marks_for(self._tied.sum(-1)).view(outputs[1].shape)}

    def _windows(self) -> tuple[Tensor, Tensor]:
        """The indices in each window, padded to one length, and which of them are not padding."""
        first, last = self._corner(-1), self._corner(1)
        steps = list(self._call.get("dilation", [1]))
        members, inside = first.unsqueeze(-1), torch.ones_like(first, dtype=torch.bool)[..., None]
        for dim in range(-self._rank, 0):
            size, stride = self._shape[dim], math.prod(self._shape[dim:][1:])
            extent = (last // stride % size - first // stride % size).unsqueeze(-1)
            moves = torch.arange(0, int(extent.max()) + 1, steps[dim % len(steps)]).to(first)
            members = (members.unsqueeze(-1) + moves * stride).flatten(-2)
            inside = (inside.unsqueeze(-1) & (moves <= extent).unsqueeze(-2)).flatten(-2)
        return members.where(inside, 0), inside

    def _corner(self, sign: int) -> Tensor:
        ramp = torch.arange(math.prod(self._shape), dtype=torch.float64, device=self._own.device)

        def change(name: str, leaf: Any) -> Any:
            if not isinstance(leaf, Tensor):
                return leaf
            if name == "self":
                return sign * ramp.view(self._shape)
            return (leaf.double() if leaf.is_floating_point() else leaf).clone()

        return tensors_in(self._call(change))[1].flatten(-self._rank)

    def sample(self, outputs: list[Tensor], sample: Sample) -> Answer:
        wanted = sample.below(self._tied.sum(-1, keepdim=True))
        place = (self._tied.cumsum(-1) <= wanted).sum(-1, keepdim=True)
        picks = self._members.gather(-1, place.clamp(max=self._tied.shape[-1] - 1))
        return {1: picks[..., 0].where(self._tied.any(-1), self._own).view(outputs[1].shape)}

    def nearest(self, outputs: list[Tensor], theirs: Answer) -> tuple[Answer, bool]:
        picks = theirs[1].flatten(-self._rank)
        valid = (self._tied & (self._members == picks.unsqueeze(-1))).any(-1)
        return {1: picks.where(valid, self._own).view(outputs[1].shape)}, True

    def follow(self, outputs: list[Tensor], twins: list[Tensor], run: int) -> Answer:
        """Over rounded values each run keeps its own indices, which the backward pass follows."""
        return {} if self._slack.any() else {1: outputs[1]}
