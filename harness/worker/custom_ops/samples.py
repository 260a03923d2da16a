"""Reads an op file's `SAMPLES` as steps of a program, with their tensors as operands."""

import functools
import itertools
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from harness.errors import InputError
from harness.ir.programs.external import External, aten_name, label_of
from harness.ir.programs.node import CONSTANTS, Argument, Items, Node, Torch, Var, typed
from harness.ir.tensors.dtypes import ITEMSIZE
from harness.worker.oracle.calls.preloaded import OP_FILES, OpFile
from harness.worker.oracle.tensors import dtype_name, has_memory

_MOST_OPERANDS = 16
_Operator = torch._ops.OpOverload | torch._ops.OpOverloadPacket


@dataclass(frozen=True, slots=True)
class Given:
    """One of a user's samples. Its step calls the operands x0, x1 and so on."""

    place: str
    step: Node
    operands: tuple[Tensor, ...]


@functools.cache
def samples_in(module: str) -> tuple[Given, ...]:
    file = OP_FILES[module]
    samples = getattr(file.module, "SAMPLES", None)
    if not isinstance(samples, list | tuple) or not samples:
        raise InputError(f"{file.path}: an op file must define SAMPLES = [(op, args, kwargs), ...]")
    return tuple(itertools.starmap(functools.partial(_given, file), enumerate(samples)))


def is_allowed(node: Node) -> bool:
    """Whether a stored case may execute this external node."""
    assert node.external is not None
    if (name := aten_name(node.spelling)) and node.external.module == "torch":
        packet = getattr(torch.ops.aten, name, None)
        schemas = getattr(packet, "_schemas", {}).values()
        if not any(argument.name == "filename" for s in schemas for argument in s.arguments):
            return True
    return (node.spelling, node.external.module, node.external.is_value) in _sampled()


@functools.cache
def _sampled() -> set[tuple[str, str, bool]]:
    steps = (given.step for module in OP_FILES for given in samples_in(module))
    nodes = (term for step in steps for term in (step, *step.terms()) if isinstance(term, Node))
    return {(n.spelling, n.external.module, n.external.is_value) for n in nodes if n.external}


def _given(file: OpFile, number: int, sample: Any) -> Given:
    place, name = f"{file.path}: SAMPLES[{number}]", file.module.__name__
    if not isinstance(sample, tuple | list) or len(sample) not in (2, 3):
        raise InputError(f"{place}: expected (op, args, kwargs)")
    op, args = sample[:2]
    kwargs = {} if len(sample) < 3 or sample[2] is None else sample[2]
    if not callable(op):
        raise InputError(f"{place}: the op must be callable, but is a {type(op).__name__}")
    if not isinstance(args, tuple | list):
        raise InputError(f"{place}: args must be a tuple, such as (x,), not {type(args).__name__}")
    if not isinstance(kwargs, dict) or not all(str(key).isidentifier() for key in kwargs):
        raise InputError(f"{place}: kwargs must be a dict of keyword arguments")
    operands: list[Tensor] = []

    def term(value: Any, path: str) -> Argument:
        if _can_be_operand(value):
            if not any(value is other for other in operands):
                operands.append(value)
            return Var(f"x{[value is other for other in operands].index(True)}")
        if type(value) in (list, tuple, torch.Size):
            parts = (term(part, f"{path}[{at}]") for at, part in enumerate(value))
            return Items(tuple(parts), isinstance(value, list))
        return literal(value) or Node(path, external=External(name, is_value=True))

    own = f"{name}.SAMPLES[{number}]"
    module, spelling = next(_spellings(file, op), (name, f"{own}[0]"))
    step = Node(
        spelling,
        tuple(term(value, f"{own}[1][{at}]") for at, value in enumerate(args)),
        tuple((key, term(value, f"{own}[2][{key!r}]")) for key, value in kwargs.items()),
        external=External(module, declared_writes(op)),
    )
    place += f" ({label_of(spelling)})"
    if not 1 <= len(operands) <= _MOST_OPERANDS:
        kinds = f"strided tensors of {', '.join(ITEMSIZE)}"
        raise InputError(f"{place}: its arguments must hold 1 to {_MOST_OPERANDS} {kinds}")
    return Given(place, step, tuple(operands))


def literal(value: Any) -> Argument | None:
    if isinstance(value, torch.dtype | torch.memory_format):
        name = str(value).removeprefix("torch.")
        return Torch(name) if name in CONSTANTS else None
    return typed(value) if value is None or type(value) in (bool, int, float, str) else None


def _can_be_operand(value: Any) -> bool:
    is_plain = type(value) in (Tensor, torch.nn.Parameter) and has_memory(value)
    return is_plain and dtype_name(value.dtype) in ITEMSIZE


def declared_writes(op: Any) -> tuple[str, ...]:
    op = getattr(op, "_opoverload", op)
    is_packet = isinstance(op, torch._ops.OpOverloadPacket) and len(op.overloads()) == 1
    op = getattr(op, op.overloads()[0]) if is_packet else op
    arguments = op._schema.arguments if isinstance(op, torch._ops.OpOverload) else ()
    written = ((at, a.name) for at, a in enumerate(arguments) if a.is_write)
    return tuple(key for at, name in written for key in (str(at), name))


def _spellings(file: OpFile, op: Callable[..., Any]) -> Iterator[tuple[str, str]]:
    """A module, and an expression that gives `op` once that is imported. The best come first."""
    own, op = file.module.__name__, getattr(op, "_opoverload", op)
    if isinstance(op, _Operator):
        qualified = "::".join(str(op).split(".")[:2])
        origin = "torch" if qualified.startswith("aten::") else file.origins.get(qualified, own)
        yield origin, f"torch.ops.{op}"
    parts, name = str(getattr(op, "__module__", "")).split("."), getattr(op, "__name__", "")
    for module in (".".join(parts[:count]) for count in range(1, len(parts) + 1)):
        if name.isascii() and vars(sys.modules.get(module, object)).get(name) is op:
            yield module, f"{module}.{name}"
    for name, value in vars(file.module).items():
        if value is op and re.fullmatch(r"\w+", name, re.ASCII):
            yield own, f"{own}.{name}"
