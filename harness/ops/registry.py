"""Looks up an op. A stored case may call only what is registered here, which keeps it data.

`opinfo.jsonl` and `samples.jsonl` are what `tools/extract_catalogue.py` finds in PyTorch's OpInfo
database, `tools/vary_arguments.py` derives `arguments.jsonl` from them, and `tools/dispatched_ops.py`
writes the two lists of ATen names. Each module in `_MODULES` adds ops, or facts about them, in its `OPS`.
"""

import functools
import json
from pathlib import Path

from harness.codec import decode
from harness.discovery import declared_in
from harness.ops.op import Op, Tag
from harness.ops.samples import Sample

OPINFO = Path(__file__).with_name("opinfo.jsonl")
SAMPLES = Path(__file__).with_name("samples.jsonl")
ARGUMENTS = Path(__file__).with_name("arguments.jsonl")
DISPATCHED = Path(__file__).with_name("dispatched.json")
ATEN_NAMES = Path(__file__).with_name("aten_names.txt")


@functools.cache
def ops() -> dict[str, Op]:
    """By qualified name."""
    found = {op.name: op for op in map(_extracted, OPINFO.read_text("utf-8").splitlines())}
    for declared in declared_in(__package__, "OPS", ("spellings", "aliasing", "numerics")):
        for op in declared:
            found[op.name] = found[op.name].merged(op) if op.name in found else op
    return found


def _extracted(line: str) -> Op:
    name, spellings, parameters, writes, aliases = json.loads(line)
    return Op(name, (*spellings,), (*parameters,), (*writes,), (Tag.MAY_RETURN_OPERAND,) * aliases)


def op_named(name: str) -> Op:
    """Of an op that is not registered, nothing is known."""
    return ops().get(name) or Op(name)


@functools.cache
def spellings() -> dict[str, Op]:
    return {spelling: op for op in ops().values() for spelling in op.spellings}


@functools.cache
def labels() -> dict[str, Op]:
    """The ops that a program can call, by label."""
    return {op.label: op for op in spellings().values()}


@functools.cache
def short_labels() -> frozenset[str]:
    """Such as `conv2d` for `nn.functional.conv2d`."""
    return frozenset(label.rpartition(".")[2] for label in labels())


@functools.cache
def dispatched(*, always: bool = False) -> dict[str, tuple[str, ...]]:
    """By label, the ATen ops that a call may reach in eager, or those that it `always` needs."""
    table = json.loads(DISPATCHED.read_bytes())
    return {label: (*(needed if always else met),) for label, (needed, met) in table.items()}


@functools.cache
def aten_names() -> frozenset[str]:
    """Of every ATen and prims op, so that one which no case calls is told from a misspelling."""
    return frozenset(ATEN_NAMES.read_text("utf-8").split())


@functools.cache
def catalogue() -> tuple[str, ...]:
    """The labels of the ops that have samples. Changing it changes the case that a seed gives."""
    declared = (label for label, op in labels().items() if op.samples)
    return tuple(dict.fromkeys((*_lines(SAMPLES), *declared)))


@functools.cache
def samples_of(label: str) -> tuple[Sample, ...]:
    return (*_samples_in(SAMPLES, label), *labels()[label].samples)


def varied_ops() -> list[str]:
    return list(_lines(ARGUMENTS))


@functools.cache
def varied_samples_of(label: str) -> tuple[Sample, ...]:
    """With other arguments than OpInfo's, or with operands of several types."""
    return _samples_in(ARGUMENTS, label)


def _samples_in(path: Path, label: str) -> tuple[Sample, ...]:
    stored = json.loads(_lines(path)[label])[1] if label in _lines(path) else ()
    return tuple(decode(Sample, data) for data in stored)


@functools.cache
def _lines(path: Path) -> dict[str, str]:
    return {line.split('"', 2)[1]: line for line in path.read_text("utf-8").splitlines()}
