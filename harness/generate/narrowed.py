"""Case `index` of `seed` within a filter, or around the ops of an op file."""

import contextlib
import functools
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from harness.errors import InputError
from harness.generate import custom_ops
from harness.generate.builder import MisfitError
from harness.generate.cases import draw_case
from harness.generate.profiles import FEATURED, PROFILES, Profile
from harness.generate.swarm import DRAWN, Swarm
from harness.ir.case import GeneratedCase
from harness.ir.filter import Filter, names_in
from harness.ir.properties.property import Topic
from harness.ir.properties.traits import TRAITS
from harness.ops.registry import catalogue
from harness.ops.samples import CustomSample

Opening = tuple[Profile, str, Swarm]
_ATTEMPTS = 600
_CHOOSY_ATTEMPTS = (
    8  # of those that fit, so many may be passed over for one with more that is wanted
)
# Taking these away from a finished case leaves its steps valid.
_REMOVABLE = (
    Topic.CALLS,
    Topic.SHARING,
    Topic.SETTING,
    Topic.VALUES,
    Topic.LAYOUT,
    Topic.EXECUTION,
)


def narrowed_case(
    filter: Filter, custom: Mapping[str, Sequence[CustomSample]], seed: int, index: int
) -> GeneratedCase:
    """The user's ops take turns."""
    rng = random.Random(f"{seed}/{index}/scoped")
    labels = [label for label in custom if filter.allows("op", label)]
    for turn in range(len(labels) if custom else 1):
        if custom:
            samples = custom[labels[(index + turn) % len(labels)]]
            case = _best(rng, filter, functools.partial(custom_ops.opening, rng, samples))
            case = case and _fitted(custom_ops.finished(rng, case), filter)
        else:
            case = _best(rng, filter, functools.partial(_opening, rng, filter))
        if case:
            return case
    raise InputError("no generated case fits --only, --without and what the backends declare")


def _best(
    rng: random.Random, filter: Filter, opening: Callable[[], Opening]
) -> GeneratedCase | None:
    groups = {name.group for name in filter.wanted}
    fitting: list[tuple[int, GeneratedCase]] = []
    for attempt in range(_ATTEMPTS):
        own, op, swarm = opening()
        swarm = _within(rng, swarm, filter, keeps_profile=bool(op or own.opening))
        profile = swarm.profile(rng, own, 0)
        if not filter.allows("feature", "backward"):
            profile = replace(profile, backward=0)
        with contextlib.suppress(MisfitError, *([ValueError] if profile.large else [])):
            case = _fitted(
                draw_case(rng, profile, op if profile.catalogued else "", swarm, filter), filter
            )
            if case and case.ops:
                met = {name.group for name in filter.wanted & names_in(case)} if groups else set()
                fitting.append((len(met) + ("op" in met), case))
                if met == groups or len(fitting) >= _CHOOSY_ATTEMPTS * (
                    1 + (4 if "op" not in met and "op" in groups else 0)
                ):
                    break
        if fitting and attempt > _ATTEMPTS / 10:
            break
    return max(fitting, key=lambda pair: pair[0])[1] if fitting else None


def _opening(rng: random.Random, filter: Filter) -> Opening:
    allowed = [op for op in catalogue() if filter.allows("op", op)]
    wanted = [op for op in allowed if ("op", op) in filter.wanted]
    profile = rng.choices([*PROFILES.values()], [p.weight for p in PROFILES.values()])[0]
    if wanted and rng.random() < 0.5:
        profile = PROFILES["catalogue"]
    if profile.catalogued and not allowed:
        profile = PROFILES["any"]
    return profile, rng.choice(wanted or allowed) if profile.catalogued else "", Swarm.draw(rng)


def _within(rng: random.Random, swarm: Swarm, filter: Filter, *, keeps_profile: bool) -> Swarm:
    wanted = [name for name in filter.wanted_of("construct", "feature") if name in DRAWN]
    names = [
        name
        for name in (*rng.sample(wanted, min(len(wanted), 1)), *swarm.features)
        if filter.allows("construct", name) and filter.allows("feature", name)
        if not (keeps_profile and name in FEATURED)
    ]
    return Swarm.of(names)


def _fitted(case: GeneratedCase, filter: Filter) -> GeneratedCase | None:
    for name, trait in TRAITS.items():
        is_banned = not (filter.allows("layout", name) and filter.allows("feature", name))
        if is_banned and trait.topic in _REMOVABLE and not trait.decides_shapes:
            case = trait.without(case) if trait.is_in(case) else case
    if ("feature", "dynamic") in filter.wanted and int(case.id[0], 16) % 2:
        case = replace(case, dynamic=True)
    return None if filter.breaches(case) else case
