"""Edits to a generated case's program."""

import string
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from harness.ir.case import Call, GeneratedCase, Program, Storage, View
from harness.ir.dtypes import INEXACT, ITEMSIZE
from harness.ir.step import parse_step, rename
from harness.ir.traits import Placed
from harness.triage.inputs import fitted, single_calls

Describe = Callable[[GeneratedCase], Sequence[Placed]]
_REACH = 24  # room for an as_strided that looks past its operand


def rewritten(case: GeneratedCase, lines: Sequence[str], outputs: Iterable[str]) -> GeneratedCase:
    """`case` with other steps. Unused inputs go, and the variables are named afresh."""
    inputs, steps = case.program.inputs, [parse_step(line) for line in lines]
    results = [name for step in steps for name in step.results]
    outputs = [name for name in dict.fromkeys(outputs) if name in (*inputs, *results)]
    read = {*outputs, *(name for step in steps for name in step.reads)}
    kept = [at for at, name in enumerate(inputs) if name in read] or [0]
    names = {name: f"v{number}" for number, name in enumerate(dict.fromkeys(results))}
    names |= {inputs[at]: _input_name(number) for number, at in enumerate(kept)}
    program = Program(
        tuple(names[inputs[at]] for at in kept),
        tuple(rename(line, names) for line in lines),
        tuple(names[name] for name in outputs),
    )
    calls = tuple(fitted(call.storages, [call.views[at] for at in kept]) for call in case.calls)
    return replace(case, program=program, calls=calls)


def _input_name(number: int) -> str:
    return string.ascii_lowercase[number] if number < 16 else f"x{number}"


def returning(
    case: GeneratedCase, outputs: Sequence[str], length: int | None = None
) -> GeneratedCase:
    """The first `length` steps, less those that neither write nor lead to `outputs`."""
    needed = set(outputs)
    lines: list[str] = []
    for line in reversed(case.program.lines[:length]):
        step = parse_step(line)
        if step.writes or needed.intersection(step.results):
            needed.update(step.reads)
            lines.insert(0, line)
    return rewritten(case, lines, outputs)


def replacing(case: GeneratedCase, at: int, *lines: str) -> GeneratedCase:
    """Other lines, or none, in the place of step `at`."""
    old = case.program.lines
    return rewritten(case, [*old[:at], *lines, *old[at + 1 :]], case.program.outputs)


def is_read_later(case: GeneratedCase, at: int) -> bool:
    steps = case.program.steps
    return any(set(steps[at].results) & set(later.reads) for later in steps[at + 1 :])


def bypassed(case: GeneratedCase, at: int, operand: str) -> GeneratedCase:
    """Step `at` removed, and `operand` used wherever its result was."""
    program = case.program
    names = dict.fromkeys(program.steps[at].results, operand)
    later = [rename(line, names) for line in program.lines[at + 1 :]]
    return rewritten(
        case, [*program.lines[:at], *later], (names.get(n, n) for n in program.outputs)
    )


def cut(
    case: GeneratedCase, at: int, describe: Describe, *, requires_grad: bool = False
) -> GeneratedCase | None:
    """Step `at` removed, and its results passed in as inputs, laid out as eager laid them out."""
    if not is_read_later(case, at):
        return replacing(case, at)
    program = case.program
    results = program.steps[at].results
    calls: list[Call] = []
    for single in single_calls(case):
        found = describe(replace(returning(single, results, at + 1), gradient=""))
        if len(found) != len(results) or any(placed.dtype not in ITEMSIZE for placed in found):
            return None
        storages, views = list(single.calls[0].storages), list(single.calls[0].views)
        for placed in found:
            size = placed.layout.extent + _REACH * ("as_strided" in program.ops)
            wants_grad = requires_grad and placed.dtype in INEXACT
            views.append(View(len(storages), placed.layout, wants_grad))
            storages.append(Storage(placed.dtype, size, seed=len(storages) + 7 * len(calls)))
        calls.append(Call(tuple(storages), tuple(views)))
    lines = (*program.lines[:at], *program.lines[at + 1 :])
    wider = replace(
        case, program=Program((*program.inputs, *results), lines, ()), calls=tuple(calls)
    )
    return rewritten(wider, lines, program.outputs)
