"""Random draws: their supports, and other draws in their place."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from harness.worker.oracle.answers.answer import SAMPLES, Answer, OpenAnswer, Sample
from harness.worker.oracle.answers.ranges import InRange, Support
from harness.worker.oracle.shadow.marks import Mark, marked
from harness.worker.oracle.shadow.memory import Shadow
from harness.worker.oracle.shadow.operators import Invocation
from harness.worker.oracle.tensors import tensors_in

# An unbounded distribution ends where a draw beyond has a chance below 1e-15.
_DEVIATIONS, _MEANS = 8, 40
_LOOSE = 1 / 16  # the share of fair draws in a loosened sample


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


class Draws(OpenAnswer):
    """Of a distribution that the registry does not describe: other draws are all there is."""

    subject = "random draws"

    def __init__(self, call: Invocation) -> None:
        self.is_covered = self.is_bounded = False
        # Whether each element is a draw of its own. Those of a permutation are close enough.
        self.is_independent = bool(call.entry.open_answer and call.get("replacement", True))
        self._call = call
        self._operands = {id(tensor): tensor.clone() for tensor in call.tensors}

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


class SupportedDraws(InRange, Draws):
    def __init__(self, call: Invocation, support: Support) -> None:
        super().__init__(call)
        self.support, self.is_bounded = support, True

    def sample(self, outputs: list[Tensor], sample: Sample) -> Answer:
        if not sample.loosened:
            return (Draws if sample.is_fair else InRange).sample(self, outputs, sample)
        fair = Sample(SAMPLES + sample.loosened, sample.serial)
        drawn = Draws.sample(self, outputs, fair)[self.position].double()
        return self.answer(drawn.where(fair.uniform(drawn) < _LOOSE, self._point(sample)), outputs)

    def narrow(self, outputs: list[Tensor], steps: Tensor, serial: int) -> Answer:
        """Cuts each support down to what lies between two steps of the sweep. Gives an answer there."""
        self.marks(outputs, [])
        steps = steps.to(self._low.device)
        ends = torch.zeros_like(steps, dtype=torch.float64)
        for step in steps.unique().tolist():
            ends = self._point(Sample(step, serial)).where(steps == step, ends)
        self.support = self.support._replace(low=ends[0], high=ends[1])
        return self.answer(outputs[self.position].double().clamp(ends[0], ends[1]), outputs)


class DropoutMask(SupportedDraws):
    position = 1

    def __init__(self, call: Invocation) -> None:
        chance = call.get("p")
        super().__init__(call, Support(chance == 0, chance < 1, is_discrete=True))
        self._scaled = call.get("input") * (1 / (1 - chance) if chance < 1 else 0)

    def marks(self, outputs: list[Tensor], twins: list[list[Tensor]]) -> Answer:
        return dict.fromkeys((0, 1), super().marks(outputs, twins)[1])

    def answer(self, values: Tensor, outputs: list[Tensor]) -> Answer:
        return {0: self._scaled * values, 1: values}


class Permutation(Draws):
    def __init__(self, call: Invocation) -> None:
        super().__init__(call)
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


def rule_for(call: Invocation, shadow: Shadow) -> OpenAnswer:
    name = call.entry.open_answer
    if name == "dropout":
        return DropoutMask(call)
    is_complex = any(t.is_complex() for t in call.tensors)
    is_complex |= getattr(call.get("dtype"), "is_complex", False)
    support = _SUPPORTS[name](call) if name in _SUPPORTS and not is_complex else None
    if support:
        return SupportedDraws(call, support)
    return {"permutation": Permutation, "categories": Categories}.get(name, Draws)(call)


def is_coarse(call: Invocation, outputs: list[Tensor]) -> bool:
    """Eager makes a half from as few random bits as it holds, which shifts its mean and cuts its tails."""
    is_half = any(o.is_floating_point() and o.element_size() < 4 for o in outputs)
    return is_half and call.entry.open_answer in ("uniform", "normal", "log_normal", "exponential")


def identity_of(call: Invocation) -> object:
    """Equal for two calls that draw the same numbers."""
    tensors = call.tensors
    device = torch.device(call.get("device", tensors[0].device if tensors else "cpu"))
    if generator := call.get("generator"):
        state = generator.get_state()
    elif device.type == "cpu":
        state = torch.get_rng_state()
    else:
        state = getattr(torch, device.type).get_rng_state(device)
    shapes = tuple(tensor.shape for tensor in tensors)
    return call.op, shapes, str(call.get("size")), tuple(state.tolist())
