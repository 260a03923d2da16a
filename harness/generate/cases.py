"""Case `index` of `seed`, which depends on nothing else."""

import contextlib
import functools
import random
from dataclasses import replace

from harness.generate.builder import MisfitError
from harness.generate.inputs.calls import Settings, draw_calls
from harness.generate.inputs.changes import draw_changing_calls, draw_feed_back
from harness.generate.profiles import ARGUMENTS, FEATURED, OUT, PROFILES, SIBLINGS, Profile
from harness.generate.programs import draw_program
from harness.generate.swarm import CHANGES, FILLS, Swarm
from harness.ir.case import GeneratedCase
from harness.ir.case_data import Context, Gradient
from harness.ir.filter import Filter
from harness.ir.properties.registry import FEATURES
from harness.ops.registry import catalogue, samples_of, varied_ops

_GRADIENTS: tuple[Gradient, ...] = ("dense", "dense", "permuted", "stepped", "expanded")
_CONTEXTS: tuple[Context, ...] = ("", "no_grad", "inference_mode")
_BRANCHES = ("if", "item", "data-dependent-if", "cond")  # each call may take another
_ATTEMPTS = 24
_ROUND = 16  # cases, of which one has an `out=` and one has other arguments
_ARGUMENTS_AT = 13
_SIBLINGS = 0.12  # of the cases that draw no feature
_ANY = Filter()


def generate_case(seed: int, index: int) -> GeneratedCase:
    """The first attempt with every feature that was drawn, or else the one with most."""
    rng, profile, op, swarm = _opening(seed, index)
    best, most = None, -1
    for attempt in range(_ATTEMPTS):
        chosen = swarm.profile(rng, profile, attempt)
        # A large case may turn out beyond the limits.
        with contextlib.suppress(MisfitError, *([ValueError] if chosen.large else [])):
            case = draw_case(rng, chosen, op if chosen.catalogued else "", swarm)
            count = sum(FEATURES[name].is_in(case) for name in swarm.features)
            if count == len(swarm.features):
                return case
            best, most = (case, count) if count > most else (best, most)
    return best or draw_case(rng, PROFILES["any"], "", Swarm())


def draw_case(
    rng: random.Random, profile: Profile, op: str, swarm: Swarm, filter: Filter = _ANY
) -> GeneratedCase:
    program, builders = draw_program(rng, profile, op, swarm, filter)
    builder = builders[0]
    settings = Settings(
        profile.sharing,
        1 if swarm.among(("submodule", "attribute", "train-eval")) else profile.module,
        next((FILLS[name] for name in swarm.among(FILLS)), None),
    )
    if swarm.among((*CHANGES, *_BRANCHES)):
        calls = draw_changing_calls(rng, builders, settings, swarm)
    else:
        calls = draw_calls(rng, builder, settings)
    gradient = rng.choice(_GRADIENTS) if builder.backward else ""
    dynamic = rng.random() < (0.25 if "size-change" in swarm else 0.08)
    has_modes = builder.backward or any(call.mode for call in calls)
    context = "" if has_modes else rng.choices(_CONTEXTS, (90, 5, 5))[0]
    case = GeneratedCase(program, calls, gradient, dynamic, context, rng.random() < 0.08)
    if "feed-back" in swarm:
        case = replace(case, feed_back=draw_feed_back(rng, builder, program, calls))
    return replace(case, threads=rng.choice((2, 3, 4))) if "threads" in swarm else case


def featured_op(seed: int, index: int) -> str:
    """The catalogued op that a case sets out from, if any, at a fraction of the case's cost."""
    return _opening(seed, index)[2]


def drawn_features(seed: int, index: int) -> tuple[str, ...]:
    """Likewise, the features that it aims at."""
    return _opening(seed, index)[3].features


def _opening(seed: int, index: int) -> tuple[random.Random, Profile, str, Swarm]:
    rng = random.Random(f"{seed}/{index}")
    if index % _ROUND == _ROUND - 1:
        ops = _ops_with_out(seed)
        return rng, OUT, ops[index // _ROUND % len(ops)], Swarm()
    if index % _ROUND == _ARGUMENTS_AT:
        return rng, ARGUMENTS, rng.choice(varied_ops()), Swarm()
    features = random.Random(f"{seed}/{index}/swarm")
    swarm = Swarm.draw(features)
    if not swarm.features and features.random() < _SIBLINGS:
        return rng, SIBLINGS, "", swarm
    profile = rng.choices(
        list(PROFILES.values()), [profile.weight for profile in PROFILES.values()]
    )[0]
    op = rng.choice(catalogue()) if profile.catalogued else ""
    return rng, profile, op if not swarm.among(FEATURED) else "", swarm


@functools.lru_cache(maxsize=4)
def _ops_with_out(seed: int) -> list[str]:
    """In the order in which this seed takes them: drawn at random, some would wait far longer."""
    ops = [op for op in catalogue() if any(sample.out for sample in samples_of(op))]
    return random.Random(seed).sample(ops, len(ops))
