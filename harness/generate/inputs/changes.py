"""Calls that differ in more than their layouts. Most keep those, so that a guard is put to the test."""

import itertools
import random
from collections.abc import Sequence
from dataclasses import replace

from harness.generate.builder import Builder, Value
from harness.generate.inputs.calls import (
    Placement,
    Settings,
    contents,
    draw_fills,
    draw_homes,
    first_placement,
    make_call,
    may_be_one,
    place,
    plain_views,
)
from harness.generate.lockstep import Builders
from harness.generate.swarm import Swarm
from harness.ir.programs.program import Program
from harness.ir.tensors.inputs import Call, Mode, Number, View
from harness.ir.tensors.style import Style

_MODES: dict[str, tuple[Mode, ...]] = {
    "grad-mode-change": ("", "no_grad", "inference_mode"),
    "autocast": ("", "autocast_bfloat16", "autocast_float16"),
}


def draw_changing_calls(
    rng: random.Random, builders: Builders, settings: Settings, swarm: Swarm
) -> tuple[Call, ...]:
    first = builders[0]
    if len(builders) == 1:
        builders *= rng.choice((3, 4) if "number" in swarm else (2, 2, 3))
    regroups = "sharing-change" in swarm or "same-tensor" in swarm
    shared = draw_homes(
        rng, first, 1 if regroups else (0 if "feed-back" in swarm else settings.sharing)
    )
    plain = plain_views(rng, first, shared, settings.module)
    placement, fills = first_placement(rng, first, shared), draw_fills(rng, first, settings)
    turn = rng.randrange(2)
    calls = []
    for number, builder in enumerate(builders):
        is_odd = (number + turn) % 2 == 1
        inputs = builder.inputs
        homes = [
            home if contents(inputs[home]) == contents(inputs[at]) else at
            for at, home in enumerate(shared)
        ]
        homes = list(range(len(homes))) if regroups and is_odd else homes
        views = [_view(view, at, builders, builder) for at, view in enumerate(plain)]
        if "requires-grad-change" in swarm and is_odd:
            views = _without_some_gradients(rng, views)
        placed = _like(rng, placement, first, builder) if number else list(placement)
        if "same-tensor" in swarm:
            _repeat(builder, homes, views, placed)
        calls.append(make_call(rng, builder, homes, views, placed, fills))
    calls = _with_modes(rng, _with_numbers(rng, first, calls), swarm)
    if rng.random() < 0.35:
        storages = (replace(storage, seed=storage.seed + 1) for storage in calls[0].storages)
        calls.append(replace(calls[0], storages=tuple(storages)))
    return tuple(_marked(calls) if "mark-dynamic" in swarm else calls)


def _view(plain: View, at: int, builders: Builders, builder: Builder) -> View:
    """A member or a lazy bit is for an input that keeps its shape and type."""
    if len({(b.inputs[at].shape, b.inputs[at].dtype) for b in builders}) > 1:
        plain = replace(plain, role="argument", lazy="")
    return replace(plain, values=builder.inputs[at].memory.values)


def _without_some_gradients(rng: random.Random, views: list[View]) -> list[View]:
    leaves = [at for at, view in enumerate(views) if view.requires_grad and view.role == "argument"]
    chosen = rng.sample(leaves, rng.randint(1, len(leaves))) if leaves else []
    return [replace(v, requires_grad=False) if at in chosen else v for at, v in enumerate(views)]


def _like(rng: random.Random, placement: Placement, first: Builder, builder: Builder) -> Placement:
    """Mostly the first call's layouts, stretched to this call's shapes."""
    keeps, found = rng.random() < 0.75, []
    for (layout, size), old, value in zip(placement, first.inputs, builder.inputs, strict=True):
        if value.shape != old.shape and value.rank == old.rank:
            layout = Style.of(layout).layout(value.shape, layout.offset)
            size = layout.extent
        is_valid = layout.shape == value.shape and not value.memory.dense
        is_valid = is_valid and not (value.memory.written and layout.repeats_addresses)
        found.append((layout, size) if keeps and is_valid else place(rng, value))
    return found


def _repeat(builder: Builder, homes: list[int], views: list[View], placed: Placement) -> None:
    """Makes the first pair of inputs that can be one object so."""
    for at, home in enumerate(homes):
        a, b = builder.inputs[home], builder.inputs[at]
        if home < at and homes.count(home) == 2 and may_be_one(a, b):
            placed[at] = placed[home] = placed[at if b.memory.written else home]
            views[at] = replace(views[home], is_repeat=True)
            return


def _with_numbers(rng: random.Random, builder: Builder, calls: list[Call]) -> list[Call]:
    cycles = [itertools.cycle(rng.sample(n.values, len(n.values))) for n in builder.numbers]

    def numbers() -> tuple[Number, ...]:
        pairs = zip(builder.numbers, cycles, strict=True)
        return tuple(Number(float(f"{next(values):.4g}"), n.type, n.role) for n, values in pairs)

    return [replace(call, numbers=numbers()) for call in calls]


def _with_modes(rng: random.Random, calls: list[Call], swarm: Swarm) -> list[Call]:
    modes = list(dict.fromkeys(mode for name in swarm.among(_MODES) for mode in _MODES[name]))
    drawn = itertools.cycle(rng.sample(modes, len(modes)))
    return [replace(call, mode=next(drawn)) for call in calls] if modes else calls


def _marked(calls: list[Call]) -> list[Call]:
    """Every dim whose size changes. One that stayed static would pin the others down."""

    def changing(at: int) -> tuple[int, ...]:
        shapes = (call.views[at].layout.shape for call in calls)
        return tuple(dim for dim, ns in enumerate(zip(*shapes, strict=False)) if len(set(ns)) > 1)

    return [
        replace(c, views=(*(replace(v, marked_dims=changing(at)) for at, v in enumerate(c.views)),))
        for c in calls
    ]


def draw_feed_back(
    rng: random.Random, builder: Builder, program: Program, calls: Sequence[Call]
) -> tuple[str, ...]:
    """An argument, and an output that could stand in for it. Empty if there is none."""

    def fits(x: Value, y: Value) -> bool:
        old, new = x.memory, y.memory
        is_free = old.fill == "mixed" and old.bound is None and not old.values
        has_needs = old.reach or old.dense or old.reinterpreted or old.may_be_copied
        is_own = new is old or not new.is_input
        return is_free and not has_needs and is_own and y.writable and not new.may_be_copied

    if builder.tame or builder.changes_metadata or "func-grad" in _constructs(program):
        return ()
    pairs = [
        (x.name, y.name)
        for x, view in zip(builder.inputs, calls[0].views, strict=True)
        for y in builder.values
        if view.role == "argument" and y.name in program.outputs
        if (x.shape, x.dtype) == (y.shape, y.dtype) and fits(x, y)
    ]
    return rng.choice(pairs) if pairs else ()


def _constructs(program: Program) -> set[str]:
    return {node.spelling for node in program.constructs}
