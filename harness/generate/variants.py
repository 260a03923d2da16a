"""A case file with its inputs laid out in other ways."""

import random
from dataclasses import replace

from harness.generate.layouts import odd_layout
from harness.ir.case import FileCase, Relayout


def layout_variants(case: FileCase, seed: int, count: int) -> list[FileCase]:
    """Up to `count` distinct variants with the file's own values. Shared storages stay as they are."""
    movable = [
        (number, position, tensor)
        for number, call in enumerate(case.placed)
        for position, tensor in enumerate(call)
        if tensor.storage >= 0 and [other.storage for other in call].count(tensor.storage) == 1
    ]
    variants: dict[FileCase, None] = {}
    for attempt in range(count * 20 if movable else 0):
        rng = random.Random(f"{seed}/{attempt}")
        relayouts = []
        for number, position, tensor in movable:
            layout, size = odd_layout(rng, tensor.layout.shape, writable=True)
            if (layout, size) != (tensor.layout, tensor.storage_size):
                relayouts.append(Relayout(number, position, layout, size))
        if relayouts and len(variants) < count:
            variants[replace(case, relayouts=tuple(relayouts))] = None
    return list(variants)
