"""An FX graph as a program."""

import functools
import operator
import pkgutil
from typing import Any

import torch
from torch import Tensor, fx

from harness.ir.programs.external import External
from harness.ir.programs.node import Node, Var, call, external_call
from harness.ir.programs.program import Program
from harness.ops.registry import spellings
from harness.ops.spellings import GETITEM, SETITEM
from harness.worker.custom_ops.samples import declared_writes, literal

_USUAL = {"device": torch.device("cpu"), "layout": torch.strided, "pin_memory": False}
_SIGNS = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**",
    "matmul": "@", "and": "&", "or": "|", "xor": "^", "lshift": "<<", "rshift": ">>",
    "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=",
}  # fmt: skip


def program_of(graph: fx.Graph) -> Program:
    """Raises ValueError for a call that is neither registered nor ATen's."""
    nodes = list(graph.nodes)
    names = {node: f"n{at}" for at, node in enumerate(nodes)}
    inputs = tuple(names[node] for node in nodes if node.op == "placeholder")
    steps = [s for node in nodes[:-1] if node.op != "placeholder" for s in _steps(node, names)]
    return Program(inputs, tuple(steps), tuple(names[node] for node in nodes[-1].all_input_nodes))


def _steps(node: fx.Node, names: dict[fx.Node, str]) -> list[Node]:
    """It notes in `names` which variable holds the node's value."""
    source = node.args[0] if node.args else None
    if node.target is operator.getitem and isinstance(source, fx.Node) and _count(source) > 1:
        names[node] = f"{names[source]}_{node.args[1]}"
        return []

    def plain(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [*map(plain, value)] if isinstance(value, list) else (*map(plain, value),)
        if isinstance(value, slice):
            return slice(*map(plain, (value.start, value.stop, value.step)))
        if type(value) is int or value is Ellipsis:  # the op says which are dims or sizes
            return value
        if (term := Var(names[value]) if isinstance(value, fx.Node) else literal(value)) is None:
            raise ValueError(f"it passes a {type(value).__name__} to {node.name}")
        return term

    keywords = {k: plain(v) for k, v in node.kwargs.items() if k not in _USUAL or v != _USUAL[k]}
    step = _step(node, [*map(plain, node.args)], keywords)
    if step.targets and _count(node) <= 1:
        names[node] = step.targets[0]
        return [step]
    several = [f"{names[node]}_{at}" for at in range(_count(node))]
    return [step.into(*several) if len(several) > 1 else step.into(names[node])]


def _count(node: fx.Node) -> int:
    value = node.meta.get("example_value", node.meta.get("val"))
    return len(value) if isinstance(value, list | tuple) else isinstance(value, Tensor)


def _step(node: fx.Node, args: list[Any], keywords: dict[str, Any]) -> Node:
    op = node.target
    if isinstance(op, torch._ops.OpOverload) and op.namespace == "aten":
        external = External("torch", declared_writes(op), op.is_view)
        return external_call(f"torch.ops.{op}", external, *args, **keywords)
    if node.op == "call_method":
        return call(f".{op}", *args, **keywords)
    if op is getattr:
        return call(f"{{}}.{node.args[1]}", args[0])
    if op not in _functions():
        raise ValueError(f"it calls {getattr(op, '__name__', op)}, which is no ATen op")
    return call(_functions()[op], *args, **keywords)


@functools.cache
def _functions() -> dict[Any, str]:
    found: dict[Any, str] = {operator.getitem: GETITEM, operator.setitem: SETITEM}
    found |= {operator.neg: "-{}", operator.invert: "~{}"}
    for name, sign in _SIGNS.items():
        found[getattr(operator, f"__{name}__")] = f"{{}} {sign} {{}}"
        found[getattr(operator, f"__i{name}__", None)] = f"{{}} {sign}= {{}}"
    for spelling in (name for name in spellings() if name.startswith("torch.")):
        try:
            found.setdefault(pkgutil.resolve_name(spelling.replace(".", ":", 1)), spelling)
        except AttributeError:  # this release lacks it
            continue
    return found
