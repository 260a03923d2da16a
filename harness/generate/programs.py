"""Draws a program, step by step."""

import copy
import random
from collections.abc import Mapping
from typing import Any

from harness.generate.computations import COMPUTATIONS
from harness.generate.draft import Draft, MisfitError
from harness.generate.mutations import MUTATIONS
from harness.generate.views import VIEWS
from harness.model.case import Program
from harness.model.dtypes import INEXACT
from harness.model.step import parse_step

_DTYPES = {
    "float32": 44,
    "float64": 6,
    "float16": 7,
    "bfloat16": 7,
    "int64": 8,
    "int32": 6,
    "int16": 2,
    "int8": 3,
    "uint8": 4,
    "bool": 5,
    "complex64": 6,
    "complex128": 2,
}
_FAMILIES: list[Mapping[Any, float]] = [VIEWS, COMPUTATIONS, MUTATIONS]


def draw_program(rng: random.Random) -> tuple[Program, Draft]:
    """A program of one to six steps, and the draft that knows what it needs of its inputs."""
    dtype = rng.choices(list(_DTYPES), list(_DTYPES.values()))[0]
    draft = Draft(rng, backward=dtype in INEXACT and rng.random() < 0.18)
    first = draft.new_input(draft.shape(), dtype)
    if rng.random() < 0.25:  # a second input that the steps need not combine with the first
        draft.new_input(first.shape if rng.random() < 0.6 else draft.shape(), dtype)
    length = rng.choices(range(1, 7), weights=(10, 20, 25, 20, 15, 10))[0]
    while len(draft.lines) < length:
        draft = _extended(draft)
    inputs = tuple(value.name for value in draft.inputs)
    return Program(inputs, tuple(draft.lines), _outputs(draft)), draft


def _extended(draft: Draft) -> Draft:
    """`draft` with one more step, or unchanged if the op that was drawn does not fit."""
    rng = draft.rng
    trial = copy.deepcopy(draft, {id(rng): rng})
    family = rng.choices(_FAMILIES, weights=(30, 44, 26))[0]
    rule = rng.choices(list(family), list(family.values()))[0]
    subject = trial.values[-1] if rng.random() < 0.55 else rng.choice(trial.values)
    try:
        rule(trial, subject)
    except MisfitError:
        return draft
    return trial


def _outputs(draft: Draft) -> tuple[str, ...]:
    """Every result that nothing reads, and a few other values."""
    steps = [parse_step(line) for line in draft.lines]
    read = {name for step in steps for name in step.reads if name not in step.writes}
    chosen = [
        value.name
        for value in draft.values
        if (value.name not in read and value not in draft.inputs) or draft.rng.random() < 0.15
    ]
    return tuple(chosen) or (draft.values[-1].name,)
