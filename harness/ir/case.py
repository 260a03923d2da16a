"""A case: either generated data, or the source of a Python case file."""

import keyword
import math
import re
from dataclasses import dataclass, replace
from typing import Literal

from harness.codec import digest
from harness.ir.dtypes import ITEMSIZE, canonical
from harness.ir.layout import Layout
from harness.ir.limits import (
    LARGEST_NUMBER,
    MOST_DIMS,
    MOST_ELEMENTS,
    MOST_ELEMENTS_IN_ALL,
    MOST_PARTS,
    at_most,
)
from harness.ir.step import GLOBALS, Step, parse_step
from harness.ir.traits import Placed, traits_of

CASE_VERSION = 1
# "special" holds NaN, infinities and zeros of both signs, and "large" integers beyond 2**24.
Fill = Literal["mixed", "ramp", "index", "special", "large", "positive", "unit", "above-one"]
Gradient = Literal["", "dense", "permuted", "stepped", "expanded"]
Lazy = Literal["", "conj", "neg", "zero"]
Role = Literal["argument", "parameter", "buffer"]
Context = Literal["", "no_grad", "inference_mode"]


@dataclass(frozen=True, slots=True)
class Storage:
    """A flat buffer, and the formula for its values."""

    dtype: str
    size: int
    fill: Fill = "mixed"
    seed: int = 0
    bound: int = 0  # an "index" fill stays below this
    marked: bool = False  # the elements outside every view hold canaries

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtype", canonical(self.dtype))
        if self.dtype not in ITEMSIZE:
            raise ValueError(f"unknown dtype {self.dtype!r} (choose from {', '.join(ITEMSIZE)})")
        if min(self.size, self.seed, self.bound) < 0:
            raise ValueError("a storage's size, seed and bound cannot be negative")
        at_most(self.size, MOST_ELEMENTS, "a storage's size")
        at_most(max(self.seed, self.bound), LARGEST_NUMBER, "a storage's seed and bound")

    @property
    def holds_indices(self) -> bool:
        """Whether other values, or another type, would make the case invalid."""
        return self.fill == "index"


@dataclass(frozen=True, slots=True)
class View:
    """One input: a layout in one of its call's storages."""

    storage: int
    layout: Layout
    requires_grad: bool = False
    lazy: Lazy = ""  # the conjugate bit, the negative bit, or a zero tensor
    role: Role = "argument"  # a module's members are those of the first call
    values: tuple[float, ...] = ()  # written over the storage's, in the order of the indices

    def __post_init__(self) -> None:
        layout = self.layout
        at_most(len(layout.shape), MOST_DIMS, "the rank")
        at_most(
            max((*layout.shape, *layout.stride, layout.offset)),
            LARGEST_NUMBER,
            "sizes, strides and offsets",
        )
        at_most(
            max(layout.numel, len(self.values)), MOST_ELEMENTS, "the number of a view's elements"
        )
        if not all(map(math.isfinite, self.values)):
            raise ValueError("a view's own values must be finite")


@dataclass(frozen=True, slots=True)
class Call:
    """The arguments of one call, and the storages behind them."""

    storages: tuple[Storage, ...]
    views: tuple[View, ...]

    def __post_init__(self) -> None:
        at_most(max(len(self.storages), len(self.views)), MOST_PARTS, "the number of inputs")
        for view in self.views:
            if not 0 <= view.storage < len(self.storages):
                raise ValueError(f"there is no storage {view.storage}")
            size = self.storages[view.storage].size
            if view.layout.extent > size:
                raise ValueError(f"{view.layout} lies outside its storage of {size} elements")

    @property
    def sizes(self) -> list[int]:
        return [*(s.size for s in self.storages), *(view.layout.numel for view in self.views)]

    @property
    def is_plain(self) -> bool:
        """Whether each storage is one formula, with nothing written over it."""
        overwritten = any(view.values or view.role != "argument" for view in self.views)
        return not overwritten and not any(storage.marked for storage in self.storages)

    @property
    def arguments(self) -> list[Placed]:
        """`placed` without a module's members, and with the storages numbered as a worker would."""
        given = [
            p for p, view in zip(self.placed, self.views, strict=True) if view.role == "argument"
        ]
        homes = list(dict.fromkeys(placed.storage for placed in given))
        return [replace(placed, storage=homes.index(placed.storage)) for placed in given]

    @property
    def placed(self) -> list[Placed]:
        pairs = ((view, self.storages[view.storage]) for view in self.views)
        return [Placed(s.dtype, view.layout, view.storage, s.size) for view, s in pairs]


@dataclass(frozen=True, slots=True)
class Program:
    """A straight-line function of tensors."""

    inputs: tuple[str, ...]
    lines: tuple[str, ...]
    outputs: tuple[str, ...]

    def __post_init__(self) -> None:
        at_most(
            max(len(self.lines), len(self.outputs)), MOST_PARTS, "the number of steps or outputs"
        )
        defined = set(self.inputs)
        if not self.inputs or len(defined) < len(self.inputs):
            raise ValueError("a program needs inputs, each with a name of its own")
        for line, step in zip(self.lines, self.steps, strict=True):
            if unknown := [name for name in step.reads if name not in defined]:
                raise ValueError(f"step {line!r:.80} reads {unknown[0]!r}, which is not defined")
            defined.update(step.results)
        if unknown := [name for name in self.outputs if name not in defined]:
            raise ValueError(f"the output {unknown[0]!r:.80} is not defined")
        for name in defined:
            if not re.fullmatch(r"[a-z]\w*", name) or keyword.iskeyword(name) or name in GLOBALS:
                raise ValueError(f"{name!r:.80} cannot name a variable")

    @property
    def steps(self) -> list[Step]:
        return [parse_step(line) for line in self.lines]

    @property
    def body(self) -> tuple[str, ...]:
        return (*self.lines, f"return {', '.join(self.outputs)}") if self.outputs else self.lines

    @property
    def ops(self) -> tuple[str, ...]:
        return tuple(step.op for step in self.steps)


@dataclass(frozen=True, slots=True)
class GeneratedCase:
    """A program and its calls. It needs nothing else to run, on any torch release."""

    program: Program
    calls: tuple[Call, ...]
    gradient: Gradient = ""  # the layout of the incoming gradients; "" runs no backward pass
    dynamic: bool = False
    context: Context = ""

    def __post_init__(self) -> None:
        if not self.calls:
            raise ValueError("a case needs at least one call")
        at_most(len(self.calls), MOST_PARTS, "the number of calls")
        sizes = (size for call in self.calls for size in call.sizes)
        at_most(sum(sizes), MOST_ELEMENTS_IN_ALL, "the number of a case's elements")
        if any(len(call.views) != len(self.program.inputs) for call in self.calls):
            raise ValueError("every call needs one view for each input of the program")
        if len({tuple(view.role for view in call.views) for call in self.calls}) > 1:
            raise ValueError("an input must have the same role in every call")

    @property
    def id(self) -> str:
        return digest(self)

    @property
    def name(self) -> str:
        return self.id

    @property
    def traits(self) -> tuple[str, ...]:
        return traits_of([call.placed for call in self.calls])


@dataclass(frozen=True, slots=True)
class StoredCase:
    """A `.json` case file."""

    version: int
    case: GeneratedCase


@dataclass(frozen=True, slots=True)
class Relayout:
    """Another layout, in a storage of its own, for one tensor argument of a case file."""

    call: int
    position: int  # among the call's tensors
    layout: Layout
    size: int

    def __post_init__(self) -> None:
        if self.layout.extent > self.size:
            raise ValueError(f"{self.layout} lies outside its storage of {self.size} elements")


@dataclass(frozen=True, slots=True)
class FileCase:
    """A Python case file, as it was when it was read, and what we changed about its inputs."""

    name: str
    source: str
    path: str = ""
    relayouts: tuple[Relayout, ...] = ()
    kept_calls: tuple[int, ...] = ()  # empty keeps them all

    @property
    def as_written(self) -> "FileCase":
        return FileCase(self.name, self.source, self.path)

    @property
    def id(self) -> str:
        return digest(replace(self, name="", path=""))


Case = GeneratedCase | FileCase
