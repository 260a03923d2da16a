"""Variations of a case: other layouts, sizes, types and arguments."""

import random
from collections.abc import Collection
from dataclasses import replace

from harness.generate.inputs.layouts import odd_layout
from harness.ir.case import Case, GeneratedCase
from harness.ir.edits.inputs import resized, retyped, sizes_in, with_storages
from harness.ir.edits.steps import replacing, rewritten
from harness.ir.file_variants import Relayout
from harness.ir.programs.node import Const, Var, call
from harness.ir.tensors.dtypes import FLOAT, INTEGER
from harness.ops.op import Tag

_NUMBERS = (2, 2, 2, 1, 0, -1, 3, 0.5)


def layout_variants(case: Case, seed: int, count: int) -> list[Case]:
    """Up to `count` distinct variants with the file's own values. Shared storages stay as they are."""
    movable = [
        (number, position, tensor)
        for number, call in enumerate(case.placed)
        for position, tensor in enumerate(call)
        if tensor.storage >= 0 and [other.storage for other in call].count(tensor.storage) == 1
    ]
    variants: dict[Case, None] = {}
    for attempt in range(count * 20 if movable else 0):
        rng = random.Random(f"{seed}/{attempt}")
        relayouts = []
        for number, position, tensor in movable:
            layout, size = odd_layout(rng, tensor.layout.shape, writable=True)
            if (layout, size) != (tensor.layout, tensor.storage_size):
                relayouts.append(Relayout(number, position, layout, size))
        if relayouts and len(variants) < count:
            variants[case.relaid(relayouts)] = None
    return [variant for variant in variants if variant != case]


def mutated(rng: random.Random, case: GeneratedCase, ops: Collection[str]) -> GeneratedCase | None:
    """With a number for an operand of one of `ops`, and with its results used and not returned.

    Compilers treat both otherwise, and the catalogue's samples have neither.
    """
    steps = [s for s in case.program.steps if s.op.label in ops] or list(case.program.steps)
    step = rng.choice(steps) if steps else None
    places = [
        at
        for at, term in enumerate(step.args if step else ())
        if at and (isinstance(term, Var) or (isinstance(term, Const) and type(term.value) is int))
    ]
    if step and places and rng.random() < 0.7:
        args, at = list(step.args), rng.choice(places)
        args[at] = Const(rng.choice(_NUMBERS))
        case = replacing(case, step, replace(step, args=tuple(args))) or case
    program = case.program
    used = [call("{} * {}", Var(name), 3).into(f"{name}_used") for name in program.outputs]
    return rewritten(case, [*program.nodes, *used], (node.results[0] for node in used))


def varied(rng: random.Random, case: GeneratedCase) -> GeneratedCase | None:
    """The same program with other layouts and values, and at times another size or dtype."""
    needs = {Tag.READS_LAYOUT, Tag.NEEDS_LAYOUT}
    try:
        if sizes := sorted(size for size in sizes_in(case) if size > 1 and rng.random() < 0.3):
            case = resized(case, {sizes[0]: rng.choice((2, 5, 9, 17, 33))}, arguments=True)
        if all(needs.isdisjoint(step.op.tags) for step in case.program.steps):
            case = case.unshared().with_layouts(
                lambda layout: odd_layout(rng, layout.shape, writable=True)[0]
            )
        if rng.random() < 0.3:
            kind = rng.choice((FLOAT, INTEGER))
            case = retyped(case, kind, rng.choice(sorted(kind)))
        return with_storages(case, lambda storage: replace(storage, seed=rng.randrange(1000)))
    except ValueError:  # beyond the limits of a case
        return None
