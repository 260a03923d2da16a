"""Valid calls of an op, from which the generator builds cases."""

from dataclasses import dataclass
from typing import Any, Literal

# "special" holds NaN, infinities and zeros of both signs, and "large" integers beyond 2**24.
# "positive", "unit" and "above-one" are the domains of ops. The rest are drawn for their own sake.
Fill = Literal[
    "mixed", "ramp", "index", "special", "large", "positive", "unit", "above-one",
    "decimal", "extreme", "all-positive", "all-equal", "ties", "whole", "wide",
]  # fmt: skip
LETTERS = {
    "bool": "?", "uint8": "B", "int8": "b", "int16": "h", "int32": "i", "int64": "l",
    "float16": "e", "bfloat16": "E", "float32": "f", "float64": "d", "complex64": "F", "complex128": "D",
}  # fmt: skip


@dataclass(frozen=True, slots=True)
class Operand:
    shape: tuple[int, ...]
    dtype: str = ""  # empty: the type that the op is run with
    fill: Fill = "mixed"
    values: tuple[float, ...] = ()  # where not just any will do, as for indices
    constant: bool = False  # it cannot require a gradient
    written: bool = False


@dataclass(frozen=True, slots=True)
class Result:
    shape: tuple[int, ...]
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


@dataclass(frozen=True, slots=True)
class CustomSample:
    """A call that a user's op has accepted."""

    step: Any  # a node as data, on the operands x0, x1 and so on; `sample` has no `call`
    sample: Sample
    dtype: str  # that of the sample which the user gave
    returns_nothing: bool = False
    has_parameters: bool = False  # its results require a gradient, whatever its operands do
