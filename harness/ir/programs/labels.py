"""The names by which a signature refers to a step: its op's family, or its category."""

from collections.abc import Iterable

from harness.ir.programs.node import Node, Torch
from harness.ops import registry
from harness.ops.op import Tag, base_label

CATEGORIES = ("view", "write", "reduction")


def family(step: Node) -> str:
    if step.label == "view" and any(isinstance(argument, Torch) for argument in step.args):
        return "view(dtype)"
    is_plain = step.label == step.op.label
    return (is_plain and step.op.family) or step.label.removeprefix("special.")


def category(step: Node) -> str:
    """One of `CATEGORIES`, or nothing for an ordinary computation."""
    if step.targets:
        return "write"
    if Tag.VIEW in step.op.tags:
        return "view"
    return "reduction" if Tag.REDUCTION in step.op.tags else ""


def labels_of(step: Node) -> set[str]:
    """Stored signatures name a dtype view by the family of its op."""
    return {family(step), category(step), step.op.family if step.label == "view" else ""}


def is_label(name: str) -> bool:
    """Whether some step could have it."""
    ops = registry.labels().values()
    names = (
        part for op in ops for part in (op.label, op.label.removeprefix("special."), op.family)
    )
    return base_label(name) in {*names, *CATEGORIES, "view(dtype)"} - {""}


def labels(steps: Iterable[Node]) -> set[str]:
    return {label for step in steps for label in labels_of(step)}
