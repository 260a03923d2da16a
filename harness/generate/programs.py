"""Draws a program, step by step."""

import functools
import random
from collections.abc import Callable
from dataclasses import replace

from harness.generate.builder import DTYPES, Builder, MisfitError, require
from harness.generate.inputs.numbers import lift_number, lift_training
from harness.generate.lockstep import Builders, applied
from harness.generate.profiles import Profile, Rules
from harness.generate.steps.catalogued import start_with
from harness.generate.steps.constructs import FITS, wrap
from harness.generate.swarm import Swarm
from harness.ir.filter import Filter
from harness.ir.programs.program import Program
from harness.ir.tensors.dtypes import INEXACT, INTEGER

_SPARE_INPUTS = 3  # for the constructs


def draw_program(
    rng: random.Random, profile: Profile, op: str, swarm: Swarm, filter: Filter
) -> tuple[Program, Builders]:
    """A program, and the builders that know what it needs of each call's inputs."""
    empty = tuple(
        Builder(
            rng,
            variation,
            wide=profile.wide,
            large=profile.large,
            inputs=profile.most_inputs,
            filter=filter,
        )
        for variation in swarm.variations(rng)
    )
    builders = _with_numbers(_with_steps(rng, _started(empty, profile, op), profile), swarm)
    outputs = _outputs(builders[0], profile)
    for builder in builders:
        builder.most_inputs += _SPARE_INPUTS
    for name in swarm.among(FITS):
        builders = (
            applied(builders, functools.partial(wrap, name=name, outputs=outputs)) or builders
        )
    if "train-eval" in swarm and all(n.role != "training" for n in builders[0].numbers):
        builders = applied(builders, functools.partial(_branch_on_training, outputs)) or builders
    first = builders[0]
    inputs = tuple(value.name for value in first.inputs)
    return Program(inputs, tuple(first.nodes), outputs, numbers=first.number_names), builders


def _started(empty: Builders, profile: Profile, op: str) -> Builders:
    def start(opening: Callable[[Builder], object], builder: Builder) -> None:
        builder.backward = builder.rng.random() < profile.backward
        opening(builder)

    catalogued = functools.partial(start_with, name=op, out=profile.out, varied=profile.varied)
    own = catalogued if op else profile.opening
    plain = None if profile.needs_opening else functools.partial(_first_inputs, profile)
    for opening in (*[own] * 10, plain):
        if opening and (builders := applied(empty, functools.partial(start, opening))):
            return builders
    raise MisfitError


def _first_inputs(profile: Profile, builder: Builder) -> None:
    rng = builder.rng
    allowed = INEXACT if builder.backward else INTEGER if profile.integers else DTYPES
    dtypes = [dtype for dtype in DTYPES if dtype in allowed]
    dtype = builder.dtype([rng.choice(dtypes)] if profile.siblings else dtypes)
    first = builder.new_input(builder.shape(profile.least_rank), dtype)
    has_bystander = not profile.chained and rng.random() < max(0.25, profile.sharing)
    if has_bystander:  # an input that the steps need not combine with the first
        builder.new_input(first.shape if rng.random() < 0.6 else builder.shape(), dtype)


def _with_steps(rng: random.Random, builders: Builders, profile: Profile) -> Builders:
    lengths = range(profile.shortest, profile.shortest + len(profile.lengths))
    length = rng.choices(lengths, profile.lengths)[0]
    if profile.catalogued or profile.opening:
        length += len(builders[0].nodes) - 1
    weights, families = zip(*profile.rules, strict=True)
    for _ in range(max(100, 4 * length)):
        if len(builders[0].nodes) >= length:
            break
        builders = _extended(builders, rng.choices(families, weights)[0], profile) or builders
    for _ in range(4 if profile.last else 0):
        if longer := _extended(builders, profile.last or {}, profile):
            return longer
    return builders


def _extended(builders: Builders, rules: Rules, profile: Profile) -> Builders | None:
    """With one more rule applied, if the one that was drawn fits."""

    def extend(builder: Builder) -> None:
        rng = builder.rng
        require(builder.values)
        rule = rng.choices(list(rules), list(rules.values()))[0]
        follows = rng.random() < (0.92 if profile.chained else 0.55)
        operand = builder.values[-1] if follows else rng.choice(builder.values)
        rule(builder, builder.values[0] if profile.siblings else operand)
        require(len(builder.nodes) <= profile.most_steps)

    return applied(builders, extend)


def _with_numbers(builders: Builders, swarm: Swarm) -> Builders:
    lifts: dict[str, Callable[[Builder], None]] = {
        "number": functools.partial(lift_number, role="argument"),
        "attribute": functools.partial(lift_number, role="attribute"),
        "train-eval": lift_training,
    }
    for name in swarm.among(lifts):
        builders = applied(builders, lifts[name]) or builders
    return builders


def _branch_on_training(outputs: tuple[str, ...], builder: Builder) -> None:
    wrap(builder, "if", outputs)
    builder.numbers[-1] = replace(builder.numbers[-1], role="training")


def _outputs(builder: Builder, profile: Profile) -> tuple[str, ...]:
    """Every result that nothing reads, and a few other values."""
    steps = builder.nodes
    read = {name for step in steps for name in step.reads if name not in step.targets}
    unread = [name for step in steps for name in step.results if name not in read]
    chance = 0.5 if builder.changes_metadata else 0.04 if profile.chained else 0.15
    others = [value.name for value in builder.values if builder.rng.random() < chance]
    # Returning a temporary forces a compiler to keep it, which hides a write that overtakes a read.
    written = [name for step in steps for name in step.targets]
    return tuple(dict.fromkeys([*unread, *others] or written[-1:] or [builder.inputs[0].name]))
