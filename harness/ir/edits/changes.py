"""How a later call can differ from the first, beside its layouts, and the edits that undo that."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from harness.ir.case import GeneratedCase
from harness.ir.edits.steps import rewritten
from harness.ir.programs.node import Argument, Const, Var
from harness.ir.tensors.inputs import Call
from harness.ir.tensors.layout import Placed

Differs = Callable[[Call, Call], bool]


def _pairs(first: Call, later: Call) -> Iterator[tuple[Placed, Placed]]:
    return zip(first.arguments, later.arguments, strict=True)


def in_size(first: Call, later: Call) -> bool:
    shapes = ((a.layout.shape, b.layout.shape) for a, b in _pairs(first, later))
    return any(a != b and len(a) == len(b) for a, b in shapes)


def in_rank(first: Call, later: Call) -> bool:
    return any(len(a.layout.shape) != len(b.layout.shape) for a, b in _pairs(first, later))


def in_dtype(first: Call, later: Call) -> bool:
    return any(a.dtype != b.dtype for a, b in _pairs(first, later))


def in_sharing(first: Call, later: Call) -> bool:
    return any(a.storage != b.storage for a, b in _pairs(first, later))


def in_requires_grad(first: Call, later: Call) -> bool:
    pairs = zip(first.views, later.views, strict=True)
    return any(a.requires_grad != b.requires_grad for a, b in pairs if a.role == "argument")


def like_the_first(case: GeneratedCase, differs: Differs) -> GeneratedCase:
    """A call that `differs` gets the first one's tensors, with other values."""
    first = case.calls[0]
    storages = tuple(replace(storage, seed=storage.seed + 1) for storage in first.storages)
    return case.with_calls(
        lambda call: (
            replace(call, storages=storages, views=first.views) if differs(first, call) else call
        )
    )


def as_arguments(case: GeneratedCase, role: str) -> GeneratedCase:
    def change(call: Call) -> Call:
        numbers = (replace(n, role="argument") if n.role == role else n for n in call.numbers)
        return replace(call, numbers=tuple(numbers))

    return case.with_calls(change)


def inlined(case: GeneratedCase) -> GeneratedCase:
    """The last call's value in the place of each number."""
    program = case.program
    values: dict[Argument, Argument] = {
        Var(name): Const(number.literal)
        for name, number in zip(program.numbers, case.calls[-1].numbers, strict=True)
    }
    nodes = [node.mapped(lambda term: values.get(term, term)) for node in program.nodes]
    outputs = (name for name in program.outputs if name not in program.numbers)
    return (program.numbers and rewritten(case, nodes, outputs)) or case
