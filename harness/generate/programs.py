"""Draws a program, step by step."""

import copy
import random

from harness.generate.builder import DTYPES, Builder, MisfitError
from harness.generate.catalogued import start_with
from harness.generate.profiles import Profile, Rules
from harness.ir.dtypes import INEXACT
from harness.ir.program import Program

_MOST_STEPS = 6


def draw_program(rng: random.Random, profile: Profile, op: str) -> tuple[Program, Builder]:
    """A program of one to six steps, and the builder that knows what it needs of its inputs."""
    builder = _start(rng, profile, op)
    length = rng.choices(range(1, len(profile.lengths) + 1), profile.lengths)[0]
    if profile.catalogued:
        length += len(builder.nodes) - 1
    weights, families = zip(*profile.rules, strict=True)
    for _ in range(100):
        if len(builder.nodes) >= length:
            break
        builder = _extended(builder, rng.choices(families, weights)[0], profile)
    for _ in range(4 if profile.last else 0):
        builder, before = _extended(builder, profile.last or {}, profile), builder
        if builder is not before:
            break
    inputs = tuple(value.name for value in builder.inputs)
    return Program(inputs, tuple(builder.nodes), _outputs(builder, profile)), builder


def _start(rng: random.Random, profile: Profile, op: str) -> Builder:
    for _ in range(10 if op else 0):
        builder = Builder(rng, backward=rng.random() < profile.backward, wide=profile.wide)
        try:
            start_with(builder, op)
        except MisfitError:
            continue
        return builder
    backward = rng.random() < profile.backward
    dtypes = [dtype for dtype in DTYPES if dtype in INEXACT or not backward]
    dtype = rng.choices(dtypes, [DTYPES[dtype] for dtype in dtypes])[0]
    builder = Builder(rng, backward=backward, wide=profile.wide)
    first = builder.new_input(builder.shape(profile.least_rank), dtype)
    has_bystander = not profile.chained and rng.random() < max(0.25, profile.sharing)
    if has_bystander:  # an input that the steps need not combine with the first
        builder.new_input(first.shape if rng.random() < 0.6 else builder.shape(), dtype)
    return builder


def _extended(builder: Builder, rules: Rules, profile: Profile) -> Builder:
    """`builder` with one more rule applied, or unchanged if the rule that was drawn does not fit."""
    rng = builder.rng
    if not builder.values:
        return builder
    trial = copy.deepcopy(builder, {id(rng): rng})
    rule = rng.choices(list(rules), list(rules.values()))[0]
    follows = rng.random() < (0.92 if profile.chained else 0.55)
    subject = trial.values[-1] if follows else rng.choice(trial.values)
    try:
        rule(trial, subject)
    except MisfitError:
        return builder
    return trial if len(trial.nodes) <= _MOST_STEPS else builder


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
