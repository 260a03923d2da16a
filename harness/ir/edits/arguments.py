"""The arguments that decide what an op does, as opposed to its operands, dims and sizes."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace

from harness.ir.case import GeneratedCase
from harness.ir.edits.steps import replacing
from harness.ir.programs.labels import labels_of
from harness.ir.programs.node import Argument, Const, Items, Node, Torch
from harness.ir.programs.printer import expression
from harness.ops.op import ROLES, Tag

Change = Callable[[Node], Mapping[str, Argument | None]]  # None leaves an argument out
_LEFT_ASIDE = {*ROLES, "out", "inplace"}  # the last two are part of an op's label


def is_choice(value: Argument | None) -> bool:
    """A mode, a flag or a dtype. With another value, other code runs."""
    return isinstance(value, Torch) or (
        isinstance(value, Const) and type(value.value) in (str, bool)
    )


def arguments_of(step: Node) -> dict[str, Argument]:
    """By the name of their parameter. A tensor counts only if it is passed by keyword."""
    has_names = "{}" not in step.spelling and Tag.VIEW not in step.op.tags
    named = zip(step.op.parameters if has_names else (), step.args, strict=False)
    literals = [(name, value) for name, value in named if isinstance(value, Const | Torch | Items)]
    return {
        name: value
        for name, value in (*literals, *step.kwargs)
        if name not in _LEFT_ASIDE and value != Const(None) and name != step.op.parameter_at(0)
    }


def label(name: str, value: Argument) -> str:
    """As a signature holds it: `mode="linear"`, or only the name of a number or a tensor."""
    return f"{name}={expression(value)}" if is_choice(value) else name


def steps_of(case: GeneratedCase, ops: Collection[str]) -> list[Node]:
    return [step for step in case.program.steps if not labels_of(step).isdisjoint(ops)]


def labels_in(case: GeneratedCase, ops: Collection[str]) -> set[str]:
    return {label(*pair) for step in steps_of(case, ops) for pair in arguments_of(step).items()}


def without_argument(case: GeneratedCase, ops: Collection[str], name: str) -> GeneratedCase | None:
    """A flag takes its other value, because some have no default."""

    def change(step: Node) -> Iterator[tuple[str, Argument | None]]:
        for key, value in arguments_of(step).items():
            if label(key, value) == name:
                flag = value.value if isinstance(value, Const) else None
                yield key, Const(not flag) if type(flag) is bool else None

    return with_arguments(case, ops, lambda step: dict(change(step)))


def with_arguments(
    case: GeneratedCase, ops: Collection[str], change: Change
) -> GeneratedCase | None:
    """Other arguments for each step that calls one of `ops`."""
    for at in range(len(steps_of(case, ops))):
        step = steps_of(case, ops)[at]
        if changes := change(step):
            edited = replacing(case, step, _changed(step, changes))
            if edited is None or len(steps_of(edited, ops)) != len(steps_of(case, ops)):
                return None
            case = edited
    return case


def _changed(step: Node, changes: Mapping[str, Argument | None]) -> Node:
    """What follows a positional argument that is left out is passed by keyword."""
    names = step.op.parameters[: len(step.args)]
    gaps = (at for at, name in enumerate(names) if name in changes and changes[name] is None)
    end = next(gaps, len(step.args))
    args = [changes.get(name) or value for name, value in zip(names[:end], step.args, strict=False)]
    keywords = {**dict(zip(names[end:], step.args[end:], strict=False)), **dict(step.kwargs)}
    keywords_after = keywords | {k: v for k, v in changes.items() if k not in names[:end]}
    return replace(
        step,
        args=(*args, *step.args[len(args) : end]),
        kwargs=tuple((name, value) for name, value in keywords_after.items() if value is not None),
    )
