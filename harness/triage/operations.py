"""Names for ops in a finding's key, and the plain ops that show whether an op matters at all."""

from collections.abc import Iterator

from harness.ir.case import Program
from harness.ir.step import Step

CLASSES = {"view": "a view", "write": "a write", "reduction": "a reduction"}

# Spellings of one operation, or operations that share one implementation.
_FAMILIES = {
    "transpose": "t T mT permute movedim swapaxes",
    "reshape": "view flatten unflatten ravel reshape_as",
    "getitem": "narrow select",
    "split": "chunk unbind tensor_split split_with_sizes",
    "expand": "expand_as broadcast_to",
    "real": "imag view_as_real",
    "slice_scatter": "select_scatter diagonal_scatter",
    "argmax": "argmin",
    "amax": "amin",
    "maximum": "minimum",
    "tril": "triu",
    "fill_": "zero_",
    "transpose_": "t_",
    "_foreach_add_": "_foreach_mul_ _foreach_sub_ _foreach_maximum_",
    "_foreach_add": "_foreach_mul _foreach_sub _foreach_maximum",
}
_FAMILY_OF = {op: name for name, others in _FAMILIES.items() for op in others.split()}
_VIEWS = frozenset({
    "transpose", "reshape", "getitem", "split", "expand", "real", "squeeze", "unsqueeze",
    "diagonal", "unfold", "as_strided", "view_as", "detach", "contiguous", "conj",
})  # fmt: skip
_REDUCTIONS = frozenset({"sum", "mean", "prod", "amax", "argmax", "any", "all", "var", "std"})


def family(step: Step) -> str:
    name = step.op.removeprefix("special.")
    return _FAMILY_OF.get(name, name)


def class_of(step: Step) -> str:
    """One of `CLASSES`, or nothing for an ordinary computation."""
    if step.writes:
        return "write"
    return "view" if family(step) in _VIEWS else "reduction" * (family(step) in _REDUCTIONS)


def labels(program: Program) -> set[str]:
    """Every name by which a key could refer to one of the steps."""
    return {label for step in program.steps for label in (family(step), class_of(step))}


def stand_ins(step: Step) -> Iterator[tuple[str, str]]:
    """Pairs of plain lines. If the bug survives both of a pair, it is not about this op.

    Their numbers differ, or a compiler would merge a computation with a write.
    One line would not do: a second bug, in that plain op, would pass for this one.
    """
    if step.writes:
        x = step.writes[0]
        kept = "".join(f"{name} = " for name in step.results[:1])
        yield f"{kept}{x}.add_(1)", f"{kept}{x}.mul_(3)"
        for y in [name for name in step.reads if name != x][-1:]:
            yield f"{kept}{x}.add_({y})", f"{kept}{x}.copy_({y})"
        if family(step) not in ("fill_", "add_", "mul_"):
            yield f"{kept}{x}.fill_(3)", f"{kept}{x}.zero_()"
        return
    if len(step.results) != 1 or not step.reads:
        return
    v, x = step.results[0], step.reads[0]
    for operand in step.reads[:3]:
        yield f"{v} = {operand} + 5", f"{v} = {operand} * 2"
    for y in step.reads[1:2]:
        yield f"{v} = {x} + {y}", f"{v} = {x} * {y}"
    if class_of(step) == "view":
        yield f"{v} = {x}.view_as({x})", f"{v} = {x}.unsqueeze(0)"
        yield f"{v} = {x}[1:]", f"{v} = {x}.chunk(2)[1]"
    if class_of(step) == "reduction":
        yield f"{v} = {x}.sum()", f"{v} = {x}.amax()"
        yield f"{v} = {x}.sum(-1)", f"{v} = {x}.amax(-1)"
