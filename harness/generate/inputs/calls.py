"""Lays out a program's inputs, for one call or several."""

import functools
import operator
import random
from collections.abc import Mapping
from dataclasses import dataclass, replace

from harness.generate.builder import Builder, Value
from harness.generate.inputs.layouts import moved, odd_layout
from harness.ir.layouts.offsets import OFFSETS
from harness.ir.limits import MOST_ELEMENTS
from harness.ir.tensors.dtypes import COMPLEX, FLOAT, INEXACT, INTEGER, REAL
from harness.ir.tensors.inputs import Call, Lazy, Role, Storage, View
from harness.ir.tensors.layout import Layout
from harness.ops.samples import Fill

_WILD: dict[str, Fill] = {"int32": "large", "int64": "large", **dict.fromkeys(FLOAT, "special")}


Placement = list[tuple[Layout, int]]  # each input's layout, and the size of its storage


@dataclass(frozen=True, slots=True)
class Settings:
    sharing: float
    module: float  # how often inputs are parameters and buffers
    fill: Fill | None = None


def draw_calls(rng: random.Random, builder: Builder, settings: Settings) -> tuple[Call, ...]:
    """Calls with the same shapes and types. A later one changes the offsets or the layouts."""
    homes = draw_homes(rng, builder, settings.sharing)
    plain = plain_views(rng, builder, homes, settings.module)
    first = first_placement(rng, builder, homes)
    placements = [first]
    for _ in range(rng.choices((0, 1, 2), weights=(70, 24, 6))[0]):
        if rng.random() < 0.55:
            placements.append([(moved(rng, layout), size) for layout, size in first])
        else:
            placements.append([place(rng, value) for value in builder.inputs])
    fills = draw_fills(rng, builder, settings)
    return tuple(make_call(rng, builder, homes, plain, placed, fills) for placed in placements)


def draw_fills(rng: random.Random, builder: Builder, settings: Settings) -> Mapping[str, Fill]:
    """By dtype, what takes the place of mixed values."""
    if settings.fill:
        types = {"decimal": FLOAT, "extreme": INTEGER}.get(settings.fill, REAL)
        is_safe = settings.fill in ("decimal", "all-positive") or not builder.tame
        return dict.fromkeys(types if is_safe else (), settings.fill)
    return _WILD if not (builder.tame or builder.backward) and rng.random() < 0.22 else {}


def first_placement(rng: random.Random, builder: Builder, homes: list[int]) -> Placement:
    """Inputs of one shape often get one layout: only then does a compiler take one for the other."""
    placed = [place(rng, value) for value in builder.inputs]
    shapes, alike = [value.shape for value in builder.inputs], rng.random() < 0.3
    for at, value in enumerate(builder.inputs):
        is_shared = homes[at] != at
        model = homes[at] if is_shared else shapes.index(value.shape)
        twin, size = placed[model]
        if model == at or twin.shape != value.shape or value.memory.dense or twin.repeats_addresses:
            continue
        if is_shared and rng.random() < 0.5:
            placed[at] = (twin if rng.random() < 0.2 else moved(rng, twin), size)
        elif alike and not is_shared:
            placed[at] = (twin, size)
    return placed


def place(rng: random.Random, value: Value) -> tuple[Layout, int]:
    layout, size = odd_layout(
        rng, value.shape, writable=value.memory.written or bool(value.memory.values)
    )
    if size > MOST_ELEMENTS - max(OFFSETS):
        return place(rng, value)
    if value.memory.dense:
        layout = replace(Layout.dense(value.shape), offset=layout.offset)
    return layout, size


def plain_views(
    rng: random.Random, builder: Builder, homes: list[int], module: float
) -> list[View]:
    """For each input, all that stays the same from call to call."""
    views, as_module = [], not builder.changes_metadata and rng.random() < module
    for at, value in enumerate(builder.inputs):
        memory, leaf = value.memory, value.name in builder.leaves
        alone = homes.count(homes[at]) == 1
        lazy = _lazy_bit(rng, value, may_be_zero=alone and not leaf)
        role: Role = "argument"
        if as_module and at and alone and not lazy:
            role = "parameter" if leaf or not (memory.written or rng.random() < 0.5) else "buffer"
        lazy = "" if memory.reinterpreted or builder.changes_metadata else lazy
        views.append(View(0, Layout((), ()), leaf, lazy, role, memory.values))
    return views


def _lazy_bit(rng: random.Random, value: Value, *, may_be_zero: bool) -> Lazy:
    memory = value.memory
    if value.dtype in COMPLEX and rng.random() < 0.2:
        return "conj"
    takes_any_value = value.dtype in INEXACT and memory.fill == "mixed" and not memory.values
    if not takes_any_value or rng.random() >= 0.025:
        return ""
    needs_memory = memory.written or memory.reach
    return "zero" if may_be_zero and not needs_memory and rng.random() < 0.2 else "neg"


def draw_homes(rng: random.Random, builder: Builder, sharing: float) -> list[int]:
    """For each input, the first input of the storage that it lives in."""
    homes = list(range(len(builder.inputs)))
    # Views of one storage share a version counter, so autograd refuses a write to any of them.
    if builder.backward and any(value.memory.written for value in builder.inputs):
        return homes
    if rng.random() < sharing:
        for at, value in enumerate(builder.inputs):
            mates = [
                home
                for home, other in enumerate(builder.inputs[:at])
                if contents(other) == contents(value)
                and not (value.memory.values or other.memory.values)
                and not (value.memory.alone or other.memory.alone)
            ]
            if mates and rng.random() < 0.8:
                homes[at] = homes[rng.choice(mates)]
    return homes


def contents(value: Value) -> tuple[str, int | None, str]:
    return value.dtype, value.memory.bound, value.memory.fill


def make_call(
    rng: random.Random,
    builder: Builder,
    homes: list[int],
    plain: list[View],
    placement: Placement,
    fills: Mapping[str, Fill],
) -> Call:
    numbers = {home: number for number, home in enumerate(dict.fromkeys(homes))}
    sizes = [0] * len(numbers)
    views: list[View] = []
    for value, home, (layout, size) in zip(builder.inputs, homes, placement, strict=True):
        number = numbers[home]
        neighbours = [
            v for v, view in zip(builder.inputs, views, strict=False) if view.storage == number
        ]
        if any(_clash(value, other) for other in neighbours):
            layout = replace(layout, offset=layout.offset + sizes[number])
        sizes[number] = max(sizes[number], size, layout.extent, layout.offset + value.memory.reach)
        views.append(replace(plain[len(views)], storage=number, layout=layout))

    storages = []
    for home, number in numbers.items():
        value, size, seed = builder.inputs[home], sizes[number], rng.randrange(1000)
        if value.memory.bound is not None:  # a canary would be an index out of range
            storages.append(Storage(value.dtype, size, "index", seed, value.memory.bound))
            continue
        footprints = (view.layout.footprint() for view in views if view.storage == number)
        covered = functools.reduce(operator.or_, footprints).bit_count()
        fill = value.memory.fill
        if fill == "mixed" and not value.memory.reinterpreted:
            fill = fills.get(value.dtype, fill)
        storages.append(Storage(value.dtype, size, fill, seed, marked=covered < size))
    return Call(tuple(storages), tuple(views))


def may_be_one(a: Value, b: Value) -> bool:
    """Whether one tensor can be passed for both of two inputs that share a storage."""
    return a.shape == b.shape and not (_clash(a, b) or a.memory.dense or b.memory.dense)


def _clash(a: Value, b: Value) -> bool:
    """Whether one step reads one while it writes the other, which eager refuses if they overlap."""
    return a.memory in b.memory.apart or b.memory in a.memory.apart
