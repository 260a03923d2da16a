"""Puts a construct around a run of a program's steps, where eager would accept it."""

import contextlib
import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from harness.generate.builder import Builder, MisfitError, Scalar, Value, apply, require
from harness.ir.constructs.registry import CONSTRUCTS
from harness.ir.programs.node import Block, Node, Var, typed, walk
from harness.ir.tensors.dtypes import FLOAT, NUMERIC
from harness.ops.op import Tag

# Dynamo traces straight through these, so they can stand inside any other.
_TRANSPARENT = {"helper", "closure", "loop", "if", "no-autocast-block"}
_CONTAINERS = {"list", "dict", "dataclass"}


@dataclass(frozen=True)
class Run:
    """Some steps in a row, and what the builder knows of them."""

    builder: Builder
    nodes: Block
    results: tuple[str, ...]  # those that are used later, or returned
    is_last: bool

    @functools.cached_property
    def known(self) -> dict[str, Value]:
        return {value.name: value for value in (*self.builder.inputs, *self.builder.values)}

    @functools.cached_property
    def node(self) -> Node:
        return Node("helper", blocks=(self.nodes,))

    @property
    def operands(self) -> list[Value]:
        return [self.known[name] for name in self.node.reads if name in self.known]

    @property
    def constructs(self) -> set[str]:
        return {node.spelling for node in walk(self.nodes) if node.blocks}

    @property
    def writes(self) -> bool:
        return any(node.writes for node in walk(self.nodes))

    @property
    def is_catalogued(self) -> bool:
        return any(node.spelling in self.builder.catalogued for node in walk(self.nodes))

    def has(self, tag: Tag) -> bool:
        return any(tag in node.op.tags for node in walk(self.nodes))

    def fresh_results(self) -> list[Value]:
        """If each is a tensor with memory of its own."""
        require(not self.builder.changes_metadata and self.known.keys() >= {*self.results})
        results = [self.known[name] for name in self.results]
        memories = {value.memory for value in results} - {x.memory for x in self.operands}
        require(len(memories) == len(results))
        return results

    def pure_result(self, *inside: str) -> Value:
        """If the steps are a function of their operands' values, with one result."""
        require(len(self.results) == 1 and not self.writes and not self.has(Tag.READS_LAYOUT))
        require(self.constructs <= {*_TRANSPARENT, *inside})
        require(not any(x.memory.reinterpreted for x in self.operands))
        return self.fresh_results()[0]

    def operand(self, fits: Callable[[Value], object]) -> Value:
        """One that can take other values."""
        free = (x for x in self.operands if x.memory.bound is None and not x.memory.values)
        fitting = [x for x in free if fits(x)]
        require(fitting)
        return self.builder.rng.choice(fitting)

    def wrapped(self, name: str, *args: object, otherwise: Block | None = None) -> Node:
        arguments = (Var(x.name) if isinstance(x, Value) else typed(x) for x in args)
        blocks = (self.nodes,) if otherwise is None else (self.nodes, otherwise)
        return Node(name, tuple(arguments), results=self.results, blocks=blocks)


def wrap(builder: Builder, name: str, outputs: Collection[str]) -> None:
    rng, nodes = builder.rng, builder.nodes
    require(nodes)
    for _ in range(8):
        start = rng.randrange(len(nodes))
        stop = min(start + rng.choice((1, 1, 2, 2, 3, 5, 30)), len(nodes))
        later = {*outputs, *(used for node in nodes[stop:] for used in node.reads)}
        results = tuple(v for node in nodes[start:stop] for v in node.results if v in later)
        run = Run(builder, tuple(nodes[start:stop]), results, stop == len(nodes))
        with contextlib.suppress(MisfitError):  # nothing is added to the builder before that
            nodes[start:stop] = [FITS[name](run, name)]
            return
    raise MisfitError


def _anywhere(run: Run, name: str) -> Node:
    return run.wrapped(name)


def _around_pure_steps(run: Run, name: str) -> Node:
    run.pure_result()
    return run.wrapped(name)


def _before_other_steps(run: Run, name: str) -> Node:
    require(not run.is_last)
    return run.wrapped(name)


def _at_the_end(run: Run, name: str) -> Node:
    """Autocast changes the types of its results."""
    require(run.is_last)
    return run.wrapped(name)


def _loop(run: Run, name: str) -> Node:
    require(not run.builder.changes_metadata and not (run.writes and run.builder.backward))
    return run.wrapped(name, run.builder.rng.choice((2, 3)))


def _otherwise(run: Run) -> Block:
    """The same steps, with each result turned around. If they only write, no steps."""
    # A container would keep what an earlier call stored, which cudagraph trees may have freed.
    require(run.constructs <= _TRANSPARENT | {"graph-break", "no-grad-block"})
    results = run.fresh_results()
    serial = sum(bool(node.blocks) for node in walk(run.builder.nodes))
    names = {old: f"{old}_{serial}" for node in walk(run.nodes) for old in node.results}
    turned = (
        apply(".flip", Var(names[x.name]), -1) if x.rank else apply(".clone", Var(names[x.name]))
        for x in results
    )
    ends = (node.into(x.name) for node, x in zip(turned, results, strict=True))
    return (*(node.renamed(names) for node in run.nodes), *ends) if results else ()


def _on_a_flag(run: Run, name: str) -> Node:
    otherwise = _otherwise(run)
    flag = run.builder.new_number(Scalar("bool", "argument", (True, False)))
    return run.wrapped(name, Var(flag), otherwise=otherwise)


def _decider(builder: Builder) -> Node:
    """A sum that is exact, and has another sign in some calls."""
    return apply(".sum", builder.new_input((builder.rng.randint(1, 3),), "int64", constant=True))


def _on_a_tensor(run: Run, name: str) -> Node:
    otherwise = _otherwise(run)
    return run.wrapped(name, _decider(run.builder), otherwise=otherwise)


def _cond(run: Run, name: str) -> Node:
    run.pure_result()
    _require_tensors(run)
    require(len({x.memory for x in run.operands}) == len(run.operands))
    otherwise = _otherwise(run)
    _keep_apart(run)
    return run.wrapped(name, apply("{} > {}", _decider(run.builder), 0), otherwise=otherwise)


def _keep_apart(run: Run) -> None:
    """A higher-order op refuses operands that share a storage."""
    for x in run.operands:
        x.memory.alone = True


def _carry(run: Run) -> Value:
    result = run.pure_result()
    require(not run.builder.tame and result.dtype in NUMERIC)
    require(len({x.memory for x in run.operands}) == len(run.operands))
    carry = run.operand(lambda x: (x.shape, x.dtype) == (result.shape, result.dtype))
    _keep_apart(run)
    return carry


def _while_loop(run: Run, name: str) -> Node:
    return run.wrapped(name, _carry(run), run.builder.rng.choice((1, 2, 3)))


def _rows(run: Run, x: Value) -> Value:
    count = run.builder.rng.choice((1, 2, 3))
    rows = run.builder.new_input((count, *x.shape), x.dtype, fill=x.memory.fill)
    rows.memory.alone = True
    return rows


def _scan(run: Run, name: str) -> Node:
    carry = _carry(run)
    return run.wrapped(name, carry, _rows(run, carry))


def _vmap(run: Run, name: str) -> Node:
    run.pure_result("no-grad-block")
    x = run.operand(lambda x: x.numel)
    return run.wrapped(name, x, _rows(run, x))


def _func_grad(run: Run, name: str) -> Node:
    result = run.pure_result("autograd-function", "no-grad-block")
    require(result.dtype in FLOAT and not run.is_catalogued)
    like = (result.shape, result.dtype)
    is_returned = run.is_last and not run.builder.backward  # so its shape may change
    x = run.operand(lambda x: (x.shape, x.dtype) == like or (is_returned and x.dtype in FLOAT))
    # A gradient may be expanded from one number, so nothing may write to it or look behind it.
    require(not (result.memory.written or result.memory.reach or result.memory.reinterpreted))
    return run.wrapped(name, x)


def _require_tensors(run: Run) -> None:
    require(run.operands and len(run.operands) == len(run.node.reads))


def _require_opaque(run: Run) -> None:
    """The oracle cannot see into a custom op, so it must leave no choice. It has no derivative."""
    _require_tensors(run)
    require(not run.is_catalogued and not any(x.memory.has_grad for x in run.operands))
    require(not run.has(Tag.READS_LAYOUT) and not run.builder.changes_metadata)


def _custom_op(run: Run, name: str) -> Node:
    run.pure_result()
    _require_opaque(run)
    return run.wrapped(name)


def _written(run: Run) -> Sequence[Value]:
    """If writing is all that the steps do."""
    require(not run.results and run.node.writes and run.constructs <= _TRANSPARENT)
    require(not run.builder.changes_metadata and run.known.keys() >= {*run.node.writes})
    require(not run.has(Tag.VIEW_OR_COPY))
    return [run.known[name] for name in run.node.writes]


def _mutating_custom_op(run: Run, name: str) -> Node:
    _written(run)
    _require_opaque(run)
    return run.wrapped(name)


def _checkpoint(run: Run, name: str) -> Node:
    require(run.results and not run.writes and any(x.memory.has_grad for x in run.operands))
    require(run.constructs <= _TRANSPARENT | {"autograd-function", "autocast-block", "cond"})
    require(not any(x.memory.written for x in run.operands))  # it would be recomputed wrongly
    return run.wrapped(name)


def _function(run: Run, name: str) -> Node:
    result = run.pure_result()
    require(result.dtype in FLOAT and not result.memory.written)
    is_tracked = run.builder.backward
    x = run.operand(lambda x: x.dtype in FLOAT and x.memory.has_grad >= is_tracked)
    require(not x.memory.written)
    return run.wrapped(name, x)


def _mark_dirty(run: Run, name: str) -> Node:
    written = _written(run)
    require(len(written) == 1)
    return run.wrapped(name, written[0])


def _hook(run: Run, name: str) -> Node:
    return run.wrapped(name, run.operand(lambda x: x.memory.has_grad))


def _submodule(run: Run, name: str) -> Node:
    require("submodule" not in run.constructs)
    return run.wrapped(name)


FITS: dict[str, Callable[[Run, str], Node]] = {
    **dict.fromkeys(("helper", "closure", "no-grad-block", "no-autocast-block"), _anywhere),
    **dict.fromkeys(sorted(_CONTAINERS), _anywhere),
    "graph-break": _before_other_steps,
    "autocast-block": _at_the_end,
    "loop": _loop,
    "if": _on_a_flag,
    "item": _on_a_tensor,
    "data-dependent-if": _on_a_tensor,
    "submodule": _submodule,
    "cond": _cond,
    "while-loop": _while_loop,
    "scan": _scan,
    "vmap": _vmap,
    "func-grad": _func_grad,
    "custom-op": _custom_op,
    "mutating-custom-op": _mutating_custom_op,
    "checkpoint": _checkpoint,
    "autograd-function": _function,
    "mark-dirty": _mark_dirty,
    "hook": _hook,
}
# One that takes no argument needs no rule of its own.
FITS |= {
    name: _around_pure_steps if construct.needs_pure_block else _anywhere
    for name, construct in CONSTRUCTS.items()
    if name not in FITS and (construct.args, construct.blocks) == (0, 1)
}
