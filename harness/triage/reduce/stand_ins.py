"""The plain ops that show whether a step's own op matters at all."""

from collections.abc import Iterator

from harness.ir.programs.labels import category, family
from harness.ir.programs.node import Node, Var, call
from harness.ops.spellings import GETITEM


def stand_ins(step: Node) -> Iterator[tuple[Node, Node]]:
    """Pairs of plain steps. If the bug survives both of a pair, it is not about this op.

    Their numbers differ, or a compiler would merge a computation with a write.
    One step would not do: a second bug, in that plain op, would pass for this one.
    """
    for first, second in _writes(step) if step.targets else _computations(step):
        yield first.into(*step.results[:1]), second.into(*step.results[:1])


def _writes(step: Node) -> Iterator[tuple[Node, Node]]:
    x = Var(step.targets[0])
    yield call(".add_", x, 1), call(".mul_", x, 3)
    for y in [Var(name) for name in step.reads if name != x.name][-1:]:
        yield call(".add_", x, y), call(".copy_", x, y)
        yield call(".add_", x, y), call(".mul_", x, y)  # a copy onto itself shows nothing
    if family(step) not in ("fill_", "add_", "mul_"):
        yield call(".fill_", x, 3), call(".zero_", x)


def _computations(step: Node) -> Iterator[tuple[Node, Node]]:
    if len(step.results) != 1 or not step.reads:
        return
    x, *others = map(Var, step.reads[:3])
    for operand in (x, *others):
        yield call("{} + {}", operand, 5), call("{} * {}", operand, 2)
    for y in others[:1]:
        yield call("{} + {}", x, y), call("{} * {}", x, y)
    if category(step) == "view":
        yield call(".view_as", x, x), call(".unsqueeze", x, 0)
        yield call(GETITEM, x, slice(1, None)), call(GETITEM, call(".chunk", x, 2), 1)
    if category(step) == "reduction":
        yield call(".sum", x), call(".amax", x)
        yield call(".sum", x, -1), call(".amax", x, -1)
