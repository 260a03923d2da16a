"""Case `index` of `seed`, which depends on nothing else."""

import random

from harness.generate import catalogue
from harness.generate.calls import draw_calls
from harness.generate.programs import draw_program
from harness.generate.themes import THEMES, Theme
from harness.model.case import Context, GeneratedCase, Gradient

_GRADIENTS: tuple[Gradient, ...] = ("dense", "dense", "permuted", "stepped", "expanded")
_CONTEXTS: tuple[Context, ...] = ("", "no_grad", "inference_mode")


def generate_case(seed: int, index: int) -> GeneratedCase:
    rng, theme, op = _opening(seed, index)
    program, draft = draw_program(rng, theme, op)
    return GeneratedCase(
        program,
        draw_calls(rng, draft, theme.sharing),
        rng.choice(_GRADIENTS) if draft.backward else "",
        dynamic=rng.random() < 0.08,
        context="" if draft.backward else rng.choices(_CONTEXTS, (90, 5, 5))[0],
    )


def featured_op(seed: int, index: int) -> str:
    """The catalogued op that a case is built around, if any, at a fraction of the case's cost."""
    return _opening(seed, index)[2]


def _opening(seed: int, index: int) -> tuple[random.Random, Theme, str]:
    rng = random.Random(f"{seed}/{index}")
    theme = rng.choices(list(THEMES.values()), [theme.weight for theme in THEMES.values()])[0]
    return rng, theme, rng.choice(catalogue.op_names()) if theme.catalogued else ""
