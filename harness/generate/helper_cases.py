"""Cases that only return their one input, for a helper to rebuild."""

import random
from dataclasses import replace

from harness.generate.builder import DTYPES, Builder, Variation
from harness.generate.inputs.layouts import odd_layout
from harness.ir.case import GeneratedCase
from harness.ir.programs.program import Program
from harness.ir.tensors.dtypes import INEXACT
from harness.ir.tensors.inputs import Call, Storage, View

_IDENTITY = Program(("a",), (), ("a",))


def helper_case(seed: int, index: int) -> GeneratedCase:
    rng = random.Random(f"probe/{seed}/{index}")
    shape = Builder(rng, Variation(), wide=0.35).shape()
    dtype = rng.choices(list(DTYPES), list(DTYPES.values()))[0]
    layout, size = odd_layout(rng, shape, writable=False)
    if rng.random() < 0.4:  # a corner of it, which is often empty: its storage is easily miscounted
        corner = tuple(min(n, rng.choice((0, 1, 2, 3))) if rng.random() < 0.7 else n for n in shape)
        layout = replace(layout, shape=corner)
    storage = Storage(
        dtype, size, seed=rng.randrange(1000), marked=layout.footprint().bit_count() < size
    )
    view = View(0, layout, requires_grad=dtype in INEXACT and rng.random() < 0.15)
    return GeneratedCase(_IDENTITY, (Call((storage,), (view,)),))
