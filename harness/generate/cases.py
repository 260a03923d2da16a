"""Case `index` of `seed`, which depends on nothing else."""

import random

from harness.generate.calls import draw_calls
from harness.generate.programs import draw_program
from harness.model.case import GeneratedCase


def generate_case(seed: int, index: int) -> GeneratedCase:
    rng = random.Random(f"{seed}/{index}")
    program, draft = draw_program(rng)
    return GeneratedCase(program, draw_calls(rng, draft), "dense" if draft.backward else "")
