"""One program for calls that differ in size, rank or dtype.

Each call has a builder of its own, and all of them apply each rule with the same random numbers.
A step stays if it fits them all and comes out the same, once sizes are read from the inputs.
"""

from collections.abc import Callable, Sequence

from harness.generate.builder import Builder, MisfitError, require
from harness.ir.programs.node import Argument, Node, Size, Symbol

Builders = tuple[Builder, ...]


def applied(builders: Builders, rule: Callable[[Builder], object]) -> Builders | None:
    """Copies of `builders` after `rule`, or None if it does not fit."""
    rng = builders[0].rng
    state = rng.getstate() if len(builders) > 1 else None
    trials = tuple(builder.copy() for builder in builders)
    try:
        for trial in trials:
            if state:
                rng.setstate(state)
            rule(trial)
            trial.require_allowed()
        if state:
            _unify(trials)
    except MisfitError:
        return None
    return trials


def _unify(builders: Builders) -> None:
    def outline(b: Builder) -> object:
        names = [value.name for value in (*b.inputs, *b.values)]
        return names, len(b.nodes), b.leaves, b.backward, b.numbers

    require(all(outline(b) == outline(builders[0]) and not b.changes_metadata for b in builders))
    nodes = [_common(some, builders) for some in zip(*(b.nodes for b in builders), strict=True)]
    for builder in builders:
        builder.nodes = list(nodes)


def _common(nodes: Sequence[Node], builders: Builders) -> Node:
    if all(node == nodes[0] for node in nodes):
        return nodes[0]
    require(len({_with_sizes(node, lambda _: Size(0)) for node in nodes}) == 1)
    sizes = ([term.value for term in node.terms() if isinstance(term, Size)] for node in nodes)
    terms = iter([_bound(values, builders) for values in zip(*sizes, strict=True)])
    return _with_sizes(nodes[0], lambda _: next(terms))


def _with_sizes(node: Node, change: Callable[[Size], Argument]) -> Node:
    return node.mapped(lambda term: change(term) if isinstance(term, Size) else term)


def _bound(values: tuple[int, ...], builders: Builders) -> Argument:
    """What gives each builder its own of these values."""
    if len(set(values)) == 1:
        return Size(values[0])
    for inputs in zip(*(builder.inputs for builder in builders), strict=True):
        rank = min(value.rank for value in inputs)
        for dim in range(-rank, rank)[::-1]:
            if tuple(value.shape[dim] for value in inputs) == values:
                return Symbol(inputs[0].name, dim)
    raise MisfitError
