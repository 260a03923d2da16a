"""Draws a program, step by step."""

import copy
import random

from harness.generate.catalogued import start_with
from harness.generate.draft import DTYPES, Draft, MisfitError
from harness.generate.themes import Rules, Theme
from harness.model.case import Program
from harness.model.dtypes import INEXACT
from harness.model.step import parse_step

_MOST_STEPS = 6


def draw_program(rng: random.Random, theme: Theme, op: str) -> tuple[Program, Draft]:
    """A program of one to six steps, and the draft that knows what it needs of its inputs."""
    draft = _start(rng, theme, op)
    length = rng.choices(range(1, len(theme.lengths) + 1), theme.lengths)[0]
    if theme.catalogued:
        length += len(draft.lines) - 1
    weights, families = zip(*theme.rules, strict=True)
    for _ in range(100):
        if len(draft.lines) >= length:
            break
        draft = _extended(draft, rng.choices(families, weights)[0], theme)
    for _ in range(4 if theme.last else 0):
        draft, before = _extended(draft, theme.last or {}, theme), draft
        if draft is not before:
            break
    inputs = tuple(value.name for value in draft.inputs)
    return Program(inputs, tuple(draft.lines), _outputs(draft, theme)), draft


def _start(rng: random.Random, theme: Theme, op: str) -> Draft:
    for _ in range(10 if op else 0):
        draft = Draft(rng, backward=rng.random() < theme.backward, wide=theme.wide)
        try:
            start_with(draft, op)
        except MisfitError:
            continue
        return draft
    backward = rng.random() < theme.backward
    dtypes = [dtype for dtype in DTYPES if dtype in INEXACT or not backward]
    dtype = rng.choices(dtypes, [DTYPES[dtype] for dtype in dtypes])[0]
    draft = Draft(rng, backward=backward, wide=theme.wide)
    first = draft.new_input(draft.shape(theme.least_rank), dtype)
    has_bystander = not theme.chained and rng.random() < max(0.25, theme.sharing)
    if has_bystander:  # an input that the steps need not combine with the first
        draft.new_input(first.shape if rng.random() < 0.6 else draft.shape(), dtype)
    return draft


def _extended(draft: Draft, rules: Rules, theme: Theme) -> Draft:
    """`draft` with one more rule applied, or unchanged if the rule that was drawn does not fit."""
    rng = draft.rng
    if not draft.values:
        return draft
    trial = copy.deepcopy(draft, {id(rng): rng})
    rule = rng.choices(list(rules), list(rules.values()))[0]
    follows = rng.random() < (0.92 if theme.chained else 0.55)
    subject = trial.values[-1] if follows else rng.choice(trial.values)
    try:
        rule(trial, subject)
    except MisfitError:
        return draft
    return trial if len(trial.lines) <= _MOST_STEPS else draft


def _outputs(draft: Draft, theme: Theme) -> tuple[str, ...]:
    """Every result that nothing reads, and a few other values."""
    steps = [parse_step(line) for line in draft.lines]
    read = {name for step in steps for name in step.reads if name not in step.writes}
    unread = [name for step in steps for name in step.results if name not in read]
    chance = 0.5 if draft.changes_metadata else 0.04 if theme.chained else 0.15
    others = [value.name for value in draft.values if draft.rng.random() < chance]
    # Returning a temporary forces a compiler to keep it, which hides a write that overtakes a read.
    written = [name for step in steps for name in step.writes]
    return tuple(dict.fromkeys([*unread, *others] or written[-1:] or [draft.inputs[0].name]))
