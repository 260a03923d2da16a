"""A view that starts after its storage does, or ends before it."""

import random
from dataclasses import replace

from harness.ir.layouts.trait import LayoutTrait
from harness.ir.tensors.dtypes import ITEMSIZE
from harness.ir.tensors.layout import Layout

# Multiples of 16 keep every dtype aligned; the others misalign most.
OFFSETS = (1, 1, 2, 3, 5, 7, 16, 16, 32, 64)


def _draw_offset(rng: random.Random, layout: Layout, size: int) -> tuple[Layout, int]:
    offset = rng.choice(OFFSETS) if rng.random() < 0.45 else 0
    return replace(layout, offset=offset), size + offset


def _draw_slack(rng: random.Random, layout: Layout, size: int) -> tuple[Layout, int]:
    return layout, size + (rng.choice((1, 3, 8, 17)) if rng.random() < 0.35 else 0)


TRAITS = (
    LayoutTrait(
        "offset",
        "an input at a storage offset",
        lambda tensor: tensor.layout.offset > 0,
        lambda layout: replace(layout, offset=0),
        _draw_offset,
    ),
    LayoutTrait(
        "unaligned",
        "an input that is not 16-byte aligned",
        lambda tensor: tensor.layout.offset * ITEMSIZE.get(tensor.dtype, 1) % 16 > 0,
        lambda layout: replace(layout, offset=layout.offset + -layout.offset % 16),
        implies="offset",
        is_by_product=True,
    ),
    LayoutTrait(
        "slack",
        "a storage that goes on past its inputs",
        lambda tensor: tensor.storage_size > tensor.layout.extent,
        draw=_draw_slack,
        is_by_product=True,
    ),
)
