"""Nodes as Python source. A case's id hashes this text, so how a node prints must not change."""

import itertools
import json
import math
from collections.abc import Collection, Sequence
from dataclasses import replace

from harness.ir.constructs.construct import Parts, tuple_source
from harness.ir.constructs.registry import CONSTRUCTS
from harness.ir.programs.node import OPAQUE, Argument, Const, Items, Node, Slice, Symbol, Torch, Var
from harness.ops.spellings import GETITEM, SETITEM


class Printer:
    """Prints a function's body, and collects what its constructs need outside it."""

    def __init__(self, members: Collection[str] | None = None) -> None:
        """`members` are the parameters and buffers, if the function is a module's `forward`."""
        self.definitions: list[list[str]] = []
        self.state: list[str] = []  # an expression for each side effect
        self.submodules: list[Parts] = []
        self._members, self._serial = members, itertools.count()

    def lines(self, nodes: Sequence[Node]) -> list[str]:
        return [line for node in nodes for line in self._statement(node)]

    def owner(self, member: str) -> str:
        return "self" + "".join(f".{p.name}" for p in self.submodules if member in p.held)

    def _statement(self, node: Node) -> list[str]:
        if node.blocks:
            return self._construct(node)
        if node.spelling == OPAQUE:
            text, *names = node.args
            assert isinstance(text, Const)
            return [text.value.format(*node.results, *map(expression, names))]
        return [(f"{', '.join(node.results)} = " if node.results else "") + expression(node)]

    def _construct(self, node: Node) -> list[str]:
        construct, inner = CONSTRUCTS[node.spelling], Node(node.spelling, blocks=node.blocks)
        parts = Parts(
            f"_{node.spelling.replace('-', '_')}{next(self._serial)}",
            [expression(argument) for argument in node.args],
            [self.lines(block) or ["pass"] for block in node.blocks],
            inner.reads,
            inner.writes,
            node.results,
        )
        if construct.holds_members and self._members is not None:
            held = [n for n in inner.reads if n in self._members and self.owner(n) == "self"]
            parts = replace(parts, held=held, in_module=True)
            self.submodules.append(parts)
        if construct.definition:
            self.definitions.append(construct.definition(parts))
        if construct.state:
            self.state.append(construct.state.format(parts.name))
        return construct.lines(parts)


def lines_of(nodes: Sequence[Node]) -> list[str]:
    return Printer().lines(nodes)


def expression(term: Argument) -> str:
    match term:
        case Node():
            return _call(term)
        case Var(name):
            return name
        case Torch(name):
            return f"torch.{name}"
        case Symbol(of, dim):
            return f"{of}.shape[{dim}]"
        case Items(items, is_list):
            parts = [expression(item) for item in items]
            return f"[{', '.join(parts)}]" if is_list else tuple_source(parts)
        case Slice(start, stop, step):
            return f"slice({', '.join(map(expression, (start, stop, step)))})"
    return _literal(term.value)


def _literal(value: object) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return ("-" if value < 0 else "") + f"torch.{abs(value)}"
    if isinstance(value, str):
        return json.dumps(value) if value.isascii() else ascii(value)
    return "..." if value is Ellipsis else repr(value)


def _call(node: Node) -> str:
    spelling, args = node.spelling, node.args
    if node.external and node.external.is_value:
        return spelling
    if spelling in (GETITEM, SETITEM):
        return spelling.format(_primary(args[0]), _subscript(args[1]), *map(expression, args[2:]))
    if "{}" in spelling:
        is_receiver = spelling.startswith(("{}.", "{} **"))
        first = _primary(args[0]) if is_receiver else _operand(args[0])
        rest = map(expression if node.op.writes else _operand, args[1:])
        return spelling.format(first, *rest)
    is_method = spelling.startswith(".")
    listed = [
        *map(expression, args[is_method:]),
        *(f"{key}={expression(value)}" for key, value in node.kwargs),
    ]
    return f"{_primary(args[0]) if is_method else ''}{spelling}({', '.join(listed)})"


def _operand(term: Argument) -> str:
    """Of an operator."""
    is_operator = isinstance(term, Node) and term.spelling.startswith(("{} ", "-", "~"))
    return f"({expression(term)})" if is_operator else expression(term)


def _primary(term: Argument) -> str:
    """Before a dot or a bracket."""
    return f"({expression(term)})" if hasattr(term, "value") else _operand(term)


def _subscript(term: Argument) -> str:
    if isinstance(term, Items) and not term.is_list and len(term.items) > 1:
        return ", ".join(map(_index, term.items))
    return _index(term)


def _index(term: Argument) -> str:
    if not isinstance(term, Slice):
        return expression(term)
    start, stop, step = (
        "" if part == Const(None) else expression(part)
        for part in (term.start, term.stop, term.step)
    )
    return f"{start}:{stop}" + (f":{step}" if step else "")
