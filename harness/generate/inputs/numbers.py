"""Turns a program's constants into Python numbers and flags, which each call gives anew."""

import math

from harness.generate.builder import Builder, Scalar, apply, require
from harness.generate.steps.computations import with_scalar
from harness.ir.programs.node import Argument, Const, Node, Var
from harness.ir.tensors.inputs import NumberRole

# In these an integer is an operand. Elsewhere it may be a dim or a size.
_ARITHMETIC = ("{} + {}", "{} - {}", "{} * {}", ".add_", ".mul_", ".fill_", ".masked_fill_")
_SHARES = (1, 0.5, 0.3, 0.75, 0.1)  # of a float: a smaller one is in the range of most parameters


def lift_number(builder: Builder, role: NumberRole) -> None:
    """One number for a constant. A second float often becomes a multiple of that number."""
    rng = builder.rng
    if not any(map(_constants, builder.nodes)) or rng.random() < 0.25:
        require(builder.values)
        with_scalar(builder, rng.choice(builder.values))
    found = [(at, const) for at, node in enumerate(builder.nodes) for const in _constants(node)]
    require(found)
    (at, first), *others = rng.sample(found, len(found))
    value = first.value
    if isinstance(value, float):
        name = builder.new_number(Scalar("float", role, tuple(value * s for s in _SHARES)))
    else:
        name = builder.new_number(Scalar("int", role, (0, 1, 2, 3, 5)))
    _substitute(builder, at, first, Var(name))
    for at, const in others if isinstance(value, float) else ():
        if isinstance(const.value, float) and rng.random() < 0.6:
            ratio = float(f"{const.value / value:.3g}")
            _substitute(builder, at, const, apply("{} * {}", Var(name), ratio))


def lift_training(builder: Builder) -> None:
    """The module's `training` in the place of an op's own flag."""
    steps = [at for at, node in enumerate(builder.nodes) if "training" in dict(node.kwargs)]
    require(steps)
    flag = Var(builder.new_number(Scalar("bool", "training", (True, False))))
    for at in steps:
        node = builder.nodes[at]
        kwargs = tuple((key, flag if key == "training" else value) for key, value in node.kwargs)
        builder.nodes[at] = Node(node.spelling, node.args, kwargs, node.results)


def _constants(node: Node) -> list[Const]:
    given = (*node.args, *(value for key, value in node.kwargs if key != "scale_factor"))
    types = (float, int) if node.spelling in _ARITHMETIC else (float,)
    plain = (term for term in given if isinstance(term, Const) and type(term.value) in types)
    return [term for term in plain if term.value and math.isfinite(term.value) and not node.blocks]


def _substitute(builder: Builder, at: int, old: Const, new: Argument) -> None:
    builder.nodes[at] = builder.nodes[at].mapped(lambda term: new if term is old else term)
