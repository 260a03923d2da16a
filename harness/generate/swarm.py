"""Swarm testing: each case draws a few features, so that most stay small and each feature is met."""

import random
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from harness.generate.builder import Variation
from harness.generate.profiles import FALLBACKS, FEATURED, Profile
from harness.generate.steps.constructs import FITS
from harness.ir.properties.registry import PROPERTIES

_DRAWN_VALUES = ("decimal-values", "extreme-values", "all-positive", "all-equal", "ties")
FILLS = {name: PROPERTIES[name].fill for name in _DRAWN_VALUES}
CHANGES = {
    "size-change": 1.2, "rank-change": 1, "dtype-change": 1, "number": 1.5, "attribute": 1.1,
    "train-eval": 1, "requires-grad-change": 1, "grad-mode-change": 1, "autocast": 1.2,
    "sharing-change": 1, "same-tensor": 1.4, "feed-back": 1.3, "mark-dynamic": 0.9,
}  # fmt: skip
DRAWN = frozenset({*FITS, *CHANGES, *FEATURED, *FILLS})
_PLAIN = 0.42  # the share of cases that draw none
_CONSTRUCTS = dict.fromkeys(FITS, 1.0) | {"mutating-custom-op": 1.4, "mark-dirty": 1.2, "if": 0.6}
_PROGRAMS = {
    "": 11,
    **dict.fromkeys(FEATURED, 1),
    "optimizer-step": 1.4,
    "window-parameters": 1.6,
    "linear-activation": 0.4,
    "attention": 0.5,
    "large": 0.45,
}
_BACKWARD = {"checkpoint", "hook", "requires-grad-change"}
_FORWARD = {"feed-back", "custom-op", "mutating-custom-op", "optimizer-step", "extreme-values"}
_OF_AUTOGRAD = {"autograd-function", "mark-dirty", "no-grad-block", "grad-mode-change"}
_AUTOCAST = {"autocast", "autocast-block", "no-autocast-block"}
_MATRIX_PRODUCTS = ("linear-activation", "linear-activation", "attention", "conv-batch-norm")
_VARIED = {"size-change", "rank-change", "dtype-change", "mark-dynamic"}
_EXCLUSIVE: tuple[tuple[Collection[str], Collection[str]], ...] = (
    (_BACKWARD, _FORWARD),
    ({"feed-back", "large"}, _VARIED),
    ({"extreme-values", "rank-change"}, FEATURED.keys() - {"long-graph", "large", "tensor-scalar"}),
    ({"feed-back"}, {"same-tensor", "sharing-change"}),
    ({"mark-dynamic"}, {"cond", "while-loop", "scan"}),  # eager would compile with those marks
    ({"rank-change"}, {"size-change", "mark-dynamic"}),
)
# What a feature is mostly met with, in people's code and in their bug reports.
_COMPANIONS = {
    "no-autocast-block": "autocast",
    "hook": "graph-break",
    "func-grad": "autograd-function",
    "mark-dynamic": "size-change",
}
_OWN_PROFILE = 4  # attempts, before a profile that suits every construct takes over


@dataclass(frozen=True, slots=True)
class Swarm:
    """The names of the features that a case is to have."""

    features: tuple[str, ...] = ()

    @classmethod
    def draw(cls, rng: random.Random) -> "Swarm":
        if rng.random() < _PLAIN:
            return cls()
        drawn = [
            *_some(rng, _CONSTRUCTS, (40, 32, 20, 8)),
            *_some(rng, CHANGES, (58, 26, 12, 4)),
            *_some(rng, _PROGRAMS, (0, 1)),
            *_some(rng, dict.fromkeys(FILLS, 1), (68, 32)),
        ]
        for name, companion in _COMPANIONS.items():
            if name in drawn and (companion == "size-change" or rng.random() < 0.5):
                drawn.insert(drawn.index(name), companion)
        if not _AUTOCAST.isdisjoint(drawn) and FEATURED.keys().isdisjoint(drawn):
            drawn.append(rng.choice(_MATRIX_PRODUCTS))
        if "large" in drawn or rng.random() < 0.015:
            drawn.append("threads")
        return cls.of(drawn)

    @classmethod
    def of(cls, names: list[str]) -> "Swarm":
        """Without each that an earlier one excludes."""
        kept: list[str] = []
        for name in dict.fromkeys(filter(None, names)):
            if all(_go_together(name, other) for other in kept):
                kept.append(name)
        return cls(tuple(kept))

    def __contains__(self, name: str) -> bool:
        return name in self.features

    def among(self, names: Collection[str]) -> list[str]:
        return [name for name in self.features if name in names]

    def profile(self, rng: random.Random, own: Profile, attempt: int) -> Profile:
        """`own` is the one that the case would have without these features."""
        if featured := self.among(FEATURED):
            own = FEATURED[featured[0]]
        if attempt >= _OWN_PROFILE * (3 if featured else 1):
            own = rng.choice(FALLBACKS)
        if self.among(_BACKWARD) or self.among(_FORWARD):
            own = replace(own, backward=float(bool(self.among(_BACKWARD))))
        elif self.among(_OF_AUTOGRAD | _AUTOCAST) and "optimizer-step" not in self:
            own = replace(own, backward=0.65)
        if self.among(("sharing-change", "same-tensor")):
            own = replace(own, sharing=0.95)
        return replace(own, integers=True) if "extreme-values" in self else own

    def variations(self, rng: random.Random) -> tuple[Variation, ...]:
        """One for each call, if they need a builder each."""
        if not self.among(_VARIED):
            return (Variation(),)
        count, axis = rng.choice((2, 3, 3, 4)), rng.choice((0, 0, 1, -1))
        pool = (2, 3, 4, 5, 8, 9, 17, *((0, 1, 1, 2) if "mark-dynamic" not in self else ()))
        sizes = rng.sample(pool, count) if "size-change" in self else [None] * count
        ranks = rng.sample((0, 1, 0, 2), count) if "rank-change" in self else [0] * count
        dtypes = rng.sample(range(4), count) if "dtype-change" in self else [0] * count
        return tuple(Variation(axis, *each) for each in zip(sizes, ranks, dtypes, strict=True))


def _some(rng: random.Random, weights: Mapping[str, float], counts: tuple[int, ...]) -> list[str]:
    """`counts` are the weights of none, one, two and so on."""
    count = rng.choices(range(len(counts)), counts)[0]
    return rng.choices(list(weights), list(weights.values()), k=count)


def _go_together(a: str, b: str) -> bool:
    return not any((a in p and b in q) or (b in p and a in q) for p, q in _EXCLUSIVE)
