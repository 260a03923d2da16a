"""Ops and valid arguments from PyTorch's OpInfo database, as data that needs no torch.

`tools/extract_catalogue.py` writes `catalogue.jsonl`. Changing that file changes which case each
seed and index gives, but no stored case.
"""

import functools
import json
from dataclasses import dataclass
from pathlib import Path

from harness.codec import decode
from harness.ir.case import Fill
from harness.ir.layout import Shape

PATH = Path(__file__).with_name("catalogue.jsonl")
LETTERS = {
    "bool": "?", "uint8": "B", "int8": "b", "int16": "h", "int32": "i", "int64": "l",
    "float16": "e", "bfloat16": "E", "float32": "f", "float64": "d", "complex64": "F", "complex128": "D",
}  # fmt: skip


@dataclass(frozen=True, slots=True)
class Operand:
    shape: Shape
    dtype: str = ""  # empty: the type that the op is run with
    fill: Fill = "mixed"
    values: tuple[float, ...] = ()  # where not just any will do, as for indices
    constant: bool = False  # it cannot require a gradient
    written: bool = False


@dataclass(frozen=True, slots=True)
class Result:
    shape: Shape
    dtype: str = ""  # empty: the type that the op is run with


@dataclass(frozen=True, slots=True)
class Sample:
    call: str  # with {0}, {1} and so on for the operands
    operands: tuple[Operand, ...]
    dtypes: str  # the letters of the types for which `results` holds
    promoted: str = ""  # and of those that work, but give other types
    differentiable: str = ""
    results: tuple[Result, ...] = ()  # empty: they depend on the values, or are no tensors
    in_place: str = ""
    out: bool = False
    view: bool = False
    any_shape: bool = False


@functools.cache
def _lines() -> dict[str, str]:
    lines = PATH.read_text(encoding="utf-8").splitlines()
    return {line.split('"', 2)[1]: line for line in lines}


@functools.cache
def op_names() -> tuple[str, ...]:
    return tuple(_lines())


@functools.cache
def samples_of(name: str) -> tuple[Sample, ...]:
    return tuple(decode(Sample, data) for data in json.loads(_lines()[name])[1])
