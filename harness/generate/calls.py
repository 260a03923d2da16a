"""Lays out a program's inputs, for one call or several."""

import random
from dataclasses import replace

from harness.generate.draft import Draft, Value
from harness.generate.layouts import moved, odd_layout
from harness.model.case import Call, Storage, View
from harness.model.layout import Layout


def draw_calls(rng: random.Random, draft: Draft) -> tuple[Call, ...]:
    """Calls with the same shapes and types. A later one changes the offsets or the layouts."""
    homes = _homes(rng, draft)
    first = [_place(rng, value) for value in draft.inputs]
    for at, home in enumerate(homes):
        same_shape = draft.inputs[at].shape == draft.inputs[home].shape
        if home != at and same_shape and rng.random() < 0.5:
            twin, size = first[home]
            if not (twin.is_expanded or twin.overlaps_itself):
                first[at] = (twin if rng.random() < 0.2 else moved(rng, twin), size)
    placements = [first]
    for _ in range(rng.choices((0, 1, 2), weights=(70, 24, 6))[0]):
        if rng.random() < 0.55:
            placements.append([(moved(rng, layout), size) for layout, size in first])
        else:
            placements.append([_place(rng, value) for value in draft.inputs])
    return tuple(_call(rng, draft, homes, placement) for placement in placements)


def _place(rng: random.Random, value: Value) -> tuple[Layout, int]:
    return odd_layout(rng, value.shape, writable=value.memory.written)


def _homes(rng: random.Random, draft: Draft) -> list[int]:
    """For each input, the first input of the storage that it lives in."""
    homes = list(range(len(draft.inputs)))
    # Views of one storage share a version counter, so autograd refuses a write to any of them.
    if draft.backward and any(value.memory.written for value in draft.inputs):
        return homes
    if rng.random() < 0.3:
        for at, value in enumerate(draft.inputs):
            mates = [
                home
                for home, other in enumerate(draft.inputs[:at])
                if (other.dtype, other.memory.bound) == (value.dtype, value.memory.bound)
            ]
            if mates and rng.random() < 0.8:
                homes[at] = homes[rng.choice(mates)]
    return homes


def _call(
    rng: random.Random, draft: Draft, homes: list[int], placement: list[tuple[Layout, int]]
) -> Call:
    numbers = {home: number for number, home in enumerate(dict.fromkeys(homes))}
    sizes = [0] * len(numbers)
    views: list[View] = []
    for value, home, (layout, size) in zip(draft.inputs, homes, placement, strict=True):
        number = numbers[home]
        neighbours = [
            v for v, view in zip(draft.inputs, views, strict=False) if view.storage == number
        ]
        if any(_clash(value, other) for other in neighbours):
            layout = replace(layout, offset=layout.offset + sizes[number])
        sizes[number] = max(sizes[number], size, layout.extent, layout.offset + value.memory.reach)
        views.append(View(number, layout, requires_grad=value.name in draft.leaves))

    storages = []
    for home, number in numbers.items():
        value, size, seed = draft.inputs[home], sizes[number], rng.randrange(1000)
        if value.memory.bound is not None:  # a canary would be an index out of range
            storages.append(Storage(value.dtype, size, "index", seed, value.memory.bound))
            continue
        covered = set().union(*(v.layout.addresses() for v in views if v.storage == number))
        storages.append(Storage(value.dtype, size, "mixed", seed, marked=len(covered) < size))
    return Call(tuple(storages), tuple(views))


def _clash(a: Value, b: Value) -> bool:
    """Whether one step reads one while it writes the other, which eager refuses if they overlap."""
    return a.memory in b.memory.apart or b.memory in a.memory.apart
