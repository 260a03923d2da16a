"""Case `index` of `seed`, which depends on nothing else."""

import random

from harness.generate.calls import draw_calls
from harness.generate.profiles import PROFILES, Profile
from harness.generate.programs import draw_program
from harness.ir.case import Context, GeneratedCase, Gradient
from harness.ops.registry import catalogue

_GRADIENTS: tuple[Gradient, ...] = ("dense", "dense", "permuted", "stepped", "expanded")
_CONTEXTS: tuple[Context, ...] = ("", "no_grad", "inference_mode")


def generate_case(seed: int, index: int) -> GeneratedCase:
    rng, profile, op = _opening(seed, index)
    program, builder = draw_program(rng, profile, op)
    return GeneratedCase(
        program,
        draw_calls(rng, builder, profile.sharing),
        rng.choice(_GRADIENTS) if builder.backward else "",
        dynamic=rng.random() < 0.08,
        context="" if builder.backward else rng.choices(_CONTEXTS, (90, 5, 5))[0],
        recompile=rng.random() < 0.08,
    )


def featured_op(seed: int, index: int) -> str:
    """The catalogued op that a case is built around, if any, at a fraction of the case's cost."""
    return _opening(seed, index)[2]


def _opening(seed: int, index: int) -> tuple[random.Random, Profile, str]:
    rng = random.Random(f"{seed}/{index}")
    profile = rng.choices(
        list(PROFILES.values()), [profile.weight for profile in PROFILES.values()]
    )[0]
    return rng, profile, rng.choice(catalogue()) if profile.catalogued else ""
