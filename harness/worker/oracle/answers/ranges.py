"""Random draws, and other answers of which only the range is known."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from harness.worker.oracle.answers.answer import Answer, OpenAnswer, Sample
from harness.worker.oracle.arithmetic import is_inexact, widen
from harness.worker.oracle.shadow.marks import Mark, marked
from harness.worker.oracle.shadow.memory import Shadow
from harness.worker.oracle.shadow.operators import Invocation
from harness.worker.oracle.tensors import tensors_in

# An unbounded distribution ends where a draw beyond has a chance below 1e-15.
_DEVIATIONS, _MEANS = 8, 40


class Support(NamedTuple):
    low: Any
    high: Any
    is_discrete: bool = False


def _normal(call: Invocation) -> Support:
    mean, width = call.get("mean", 0.0), _DEVIATIONS * call.get("std", 1.0)
    return Support(mean - width, mean + width)


def _log_normal(call: Invocation) -> Support:
    low, high = torch.tensor(_normal(call)[:2], dtype=torch.float64).exp()
    return Support(low, high)


def _bernoulli(call: Invocation) -> Support:
    chance = torch.as_tensor(call.get("p", call.get("self")))
    return Support(chance >= 1, chance > 0, is_discrete=True)


def _poisson(call: Invocation) -> Support:
    rate = call.get("self").double()
    width = _DEVIATIONS * rate.sqrt() + _MEANS * (rate > 0)
    return Support((rate - width).clamp(min=0).floor(), (rate + width).ceil(), is_discrete=True)


def _integers(call: Invocation) -> Support | None:
    low, high = call.get("low", call.get("from", 0)), call.get("high", call.get("to"))
    is_exact = high is not None and max(abs(low), abs(high)) < 2**53
    return Support(low, high - 1, is_discrete=True) if is_exact else None


_SUPPORTS: dict[str, Callable[[Invocation], Support | None]] = {
    "uniform": lambda call: Support(call.get("from", 0.0), call.get("to", 1.0)),
    "normal": _normal,
    "log_normal": _log_normal,
    "exponential": lambda call: Support(0.0, _MEANS / call.get("lambd")),
    "geometric": lambda call: Support(1, 1 + _MEANS // call.get("p"), is_discrete=True),
    "bernoulli": _bernoulli,
    "poisson": _poisson,
    "integers": _integers,
}


class _InRange(OpenAnswer):
    """Each element of one output lies in the support, whatever the others are."""

    support: Support | None
    position = 0

    def marks(self, outputs: list[Tensor], twins: list[list[Tensor]]) -> Answer:
        assert self.support is not None
        output = outputs[self.position]
        self._low, self._high = (
            torch.as_tensor(end, dtype=torch.float64, device=output.device).expand(output.shape)
            for end in self.support[:2]
        )
        marks = marked(Mark.IN_RANGE, self._low < self._high)
        if self.support.is_discrete:
            few = self.marks_for(self._high - self._low + 1)
            marks = few.clamp(max=Mark.IN_RANGE)
        return {self.position: marks}

    def sample(self, outputs: list[Tensor], sample: Sample) -> Answer:
        assert self.support is not None
        width = self._high - self._low
        if self.support.is_discrete:
            return self.answer(self._low + sample.below(width + 1), outputs)
        return self.answer(self._low + sample.quantiles(width) * width, outputs)

    def nearest(self, outputs: list[Tensor], theirs: Answer) -> tuple[Answer, bool]:
        assert self.support is not None
        if self.position not in theirs:
            return {}, False
        values, own = theirs[self.position], outputs[self.position]
        valid = (values >= self._low.to(own.dtype)) & (values <= self._high.to(own.dtype))
        if self.support.is_discrete:
            valid &= values.double().frac() == 0
        return self.answer(values.where(valid, own), outputs), True

    def answer(self, values: Tensor, outputs: list[Tensor]) -> Answer:
        return {self.position: values}


class Draws(OpenAnswer):
    """Of a distribution that the registry does not describe: other draws are all there is."""

    subject = "random draws"
    is_draw = True

    def __init__(self, call: Invocation, shadow: Shadow) -> None:
        self.is_covered = self.is_bounded = False
        self._call = call
        self._operands = {id(tensor): tensor.clone() for tensor in tensors_in(call.arguments)}

    def marks(self, outputs: list[Tensor], twins: list[list[Tensor]]) -> Answer:
        shaped = (torch.ones(o.shape, dtype=torch.bool, device=o.device) for o in outputs)
        return {at: marked(Mark.MIXED, where) for at, where in enumerate(shaped)}

    def sample(self, outputs: list[Tensor], sample: Sample) -> Answer:
        def change(name: str, leaf: Any) -> Any:
            if isinstance(leaf, Tensor):
                return given.setdefault(id(leaf), self._operands[id(leaf)].clone())
            return None if name == "generator" else leaf

        given: dict[int, Tensor] = {}
        device = outputs[0].device
        with torch.random.fork_rng([] if device.type == "cpu" else [device]):
            torch.manual_seed(100 + sample.seed)
            again = tensors_in(self._call(change))
        again += [given[id(target)] for target in self._call.written]
        return dict(zip(range(len(outputs)), again, strict=False))

    def nearest(self, outputs: list[Tensor], theirs: Answer) -> tuple[Answer, bool]:
        return {}, False


class SupportedDraws(_InRange):
    subject = Draws.subject
    is_draw = True

    def __init__(self, support: Support) -> None:
        self.support, self.is_covered = support, False


class DropoutMask(SupportedDraws):
    position = 1

    def __init__(self, call: Invocation) -> None:
        chance = call.get("p")
        super().__init__(Support(chance == 0, chance < 1, is_discrete=True))
        self._scaled = call.get("input") * (1 / (1 - chance) if chance < 1 else 0)

    def marks(self, outputs: list[Tensor], twins: list[list[Tensor]]) -> Answer:
        return dict.fromkeys((0, 1), super().marks(outputs, twins)[1])

    def answer(self, values: Tensor, outputs: list[Tensor]) -> Answer:
        return {0: self._scaled * values, 1: values}


class Permutation(Draws):
    def __init__(self, call: Invocation, shadow: Shadow) -> None:
        super().__init__(call, shadow)
        self.is_bounded = True

    def nearest(self, outputs: list[Tensor], theirs: Answer) -> tuple[Answer, bool]:
        return (theirs if torch.equal(theirs[0].sort()[0], outputs[0].sort()[0]) else {}), True


class Categories(Permutation):
    def nearest(self, outputs: list[Tensor], theirs: Answer) -> tuple[Answer, bool]:
        weights, picks = self._operands[id(self._call.get("self"))], theirs[0]
        inside = picks.clamp(0, weights.shape[-1] - 1)
        possible = weights.gather(-1, inside) > 0
        valid = (picks == inside) & (possible | ((weights > 0).sum(-1, True) < picks.shape[-1]))
        if self._call.get("replacement"):
            valid &= possible
        else:
            valid &= (picks.sort(-1)[0].diff() != 0).all(-1, keepdim=True)
        return {0: picks.where(valid.all(-1, keepdim=True), outputs[0])}, True


def draws(call: Invocation, shadow: Shadow) -> OpenAnswer:
    name = call.entry.open_answer
    if name == "dropout":
        return DropoutMask(call)
    is_complex = any(t.is_complex() for t in tensors_in(call.arguments))
    is_complex |= getattr(call.get("dtype"), "is_complex", False)
    support = _SUPPORTS[name](call) if name in _SUPPORTS and not is_complex else None
    if support:
        return SupportedDraws(support)
    return {"permutation": Permutation, "categories": Categories}.get(name, Draws)(call, shadow)


class UnsortedBoundaries(_InRange):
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
