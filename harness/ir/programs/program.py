"""A function of tensors, as a checked tree of nodes."""

import functools
import itertools
import keyword
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from harness.codec import decode
from harness.ir.constructs.registry import CONSTRUCTS
from harness.ir.limits import MOST_BLOCK_DEPTH, MOST_PARTS, at_most
from harness.ir.programs.node import Node, Var, walk
from harness.ir.programs.node_data import node_from_data, node_to_data
from harness.ir.programs.parser import parse_step
from harness.ir.programs.printer import Printer, lines_of
from harness.ops.spellings import GETITEM

_ASSIGNABLE = (GETITEM, "{}.data")


@dataclass(frozen=True, slots=True)
class _Stored:
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    nodes: tuple[Any, ...] = ()
    lines: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()


@dataclass(frozen=True)
class Program:
    """Each variable is assigned once."""

    inputs: tuple[str, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[str, ...]
    # The lines and outputs that it was read from, if it prints otherwise. Its id hashes those.
    as_read: tuple[tuple[str, ...], tuple[str, ...]] | None = None
    numbers: tuple[str, ...] = ()  # the Python numbers and flags that it takes beside its inputs

    def __post_init__(self) -> None:
        count = max(len([*walk(self.nodes)]), len(self.outputs))
        at_most(count, MOST_PARTS, "the number of steps or outputs")
        given = (*self.inputs, *self.numbers)
        if not self.inputs or len(set(given)) < len(given):
            raise ValueError("a program needs inputs, each with a name of its own")
        _check_names(given)
        defined = _check_block(self.nodes, set(given), set(given), 0)
        if unknown := [name for name in self.outputs if name not in defined]:
            raise ValueError(f"the output {unknown[0]!r:.80} is not defined")

    @classmethod
    def parse(
        cls,
        inputs: Sequence[str],
        lines: Sequence[str],
        outputs: Sequence[str],
        numbers: Sequence[str] = (),
    ) -> "Program":
        """From steps in Python. A variable that is assigned again gets another name."""
        at_most(len(lines), MOST_PARTS, "the number of steps or outputs")
        parsed = [parse_step(line) for line in lines]
        taken = {*inputs, *numbers, *(name for node in parsed for name in node.results)}
        spare = (name for name in map("w{}".format, itertools.count()) if name not in taken)
        names, nodes = {name: name for name in (*inputs, *numbers)}, []
        for node in parsed:
            reading, results = node.renamed(names), []
            for name in node.results:
                names[name] = next(spare) if name in names else name
                results.append(names[name])
            nodes.append(reading.into(*results))
        parts = tuple(inputs), tuple(nodes), tuple(names.get(name, name) for name in outputs)
        as_read = None if lines_of(nodes) == [*lines] else ((*lines,), (*outputs,))
        return cls(*parts, as_read, tuple(numbers))

    @classmethod
    def from_data(cls, data: Any) -> "Program":
        stored = decode(_Stored, data)
        if ("lines" in data) == ("nodes" in data):
            raise ValueError("a program needs either 'nodes' or 'lines'")
        if "lines" in data:
            return cls.parse(stored.inputs, stored.lines, stored.outputs, stored.numbers)
        nodes = tuple(map(node_from_data, stored.nodes))
        return cls(stored.inputs, nodes, stored.outputs, numbers=stored.numbers)

    def to_data(self) -> dict[str, Any]:
        if self.as_read:
            return self.as_text()
        nodes = [node_to_data(node) for node in self.nodes]
        return {**self._parameters, "nodes": nodes, "outputs": [*self.outputs]}

    def as_text(self) -> dict[str, Any]:
        lines, outputs = self.as_read or ((*self.definitions, *self.lines), self.outputs)
        return {**self._parameters, "lines": [*lines], "outputs": [*outputs]}

    @property
    def _parameters(self) -> dict[str, Any]:
        return {"inputs": [*self.inputs]} | ({"numbers": [*self.numbers]} if self.numbers else {})

    @functools.cached_property
    def definitions(self) -> tuple[str, ...]:
        """The lines that its constructs need outside the function."""
        printer = Printer()
        printer.lines(self.constructs and self.nodes)
        return tuple(line for lines in printer.definitions for line in lines)

    @functools.cached_property
    def lines(self) -> tuple[str, ...]:
        return tuple(lines_of(self.nodes))

    @property
    def body(self) -> tuple[str, ...]:
        return (*self.lines, f"return {', '.join(self.outputs)}") if self.outputs else self.lines

    @functools.cached_property
    def steps(self) -> tuple[Node, ...]:
        """The nodes that call an op, at any depth of blocks."""
        return tuple(node for node in walk(self.nodes) if not node.blocks)

    @functools.cached_property
    def constructs(self) -> tuple[Node, ...]:
        return tuple(node for node in walk(self.nodes) if node.blocks)

    @functools.cached_property
    def externals(self) -> tuple[Node, ...]:
        """The steps and arguments that the registry lacks."""
        terms = (term for node in walk(self.nodes) for term in (node, *node.terms()))
        return tuple(term for term in terms if isinstance(term, Node) and term.external)

    @functools.cached_property
    def ops(self) -> tuple[str, ...]:
        return tuple(step.label for step in self.steps)


def _check_block(nodes: Sequence[Node], visible: set[str], taken: set[str], depth: int) -> set[str]:
    """The variables that are visible after `nodes`. It adds all that they assign to `taken`."""
    at_most(depth, MOST_BLOCK_DEPTH, "the nesting of blocks")
    visible = set(visible)
    for node in nodes:
        _check_form(node)
        for block in node.blocks:
            taken -= set(node.results) - visible  # each block assigns them
            inside = _check_block(block, visible, taken, depth + 1) - visible
            if missing := [name for name in node.results if name not in inside]:
                raise ValueError(f"a block of {node.spelling} does not define {missing[0]!r:.80}")
        if unknown := [name for name in node.reads if name not in visible]:
            raise _fault(node, f"reads {unknown[0]!r:.80}, which is not defined")
        for name in () if node.blocks else node.results:
            if name in taken:
                raise _fault(node, f"assigns {name!r:.80} again")
            taken.add(name)
        _check_names(node.results)
        visible.update(node.results)
    return visible


def _check_form(node: Node) -> None:
    if node.blocks:
        construct = CONSTRUCTS[node.spelling]
        if (len(node.args), len(node.blocks)) != (construct.args, construct.blocks):
            takes = f"{construct.args} arguments and {construct.blocks} blocks"
            raise ValueError(f"{node.spelling} takes {takes}")
        if construct.results not in (None, len(node.results)):
            raise ValueError(f"{node.spelling} has {construct.results} results")
        if construct.binds and not isinstance(node.args[0], Var):
            raise ValueError(f"the first argument of {node.spelling} must be a variable")
    for term in node.terms():
        if isinstance(term, Node) and (term.results or term.blocks or _is_assignment(term)):
            raise ValueError(f"{term.spelling} is a statement, and cannot be an argument")
    if _is_assignment(node):
        target = node.args[0]
        is_place = isinstance(target, Var) or getattr(target, "spelling", "") in _ASSIGNABLE
        if node.results or (node.spelling.startswith("{} ") and not is_place):
            raise _fault(node, "is no valid assignment")


def _is_assignment(node: Node) -> bool:
    return "{}" in node.spelling and bool(node.op.writes)


def _check_names(names: Collection[str]) -> None:
    for name in names:
        is_word = re.fullmatch(r"[a-z]\w*", name) and name.isidentifier()
        if not is_word or keyword.iskeyword(name) or name == "torch":
            raise ValueError(f"{name!r:.80} cannot name a variable")


def _fault(node: Node, cause: str) -> ValueError:
    return ValueError(f"step {lines_of([node])[0]!r:.80} {cause}")
