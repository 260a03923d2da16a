"""The inputs of a generated case: storages, views onto them, and the calls that pass those."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from harness.ir.limits import LARGEST_NUMBER, MOST_DIMS, MOST_ELEMENTS, MOST_PARTS, at_most
from harness.ir.tensors.dtypes import ITEMSIZE, canonical
from harness.ir.tensors.layout import Layout, Placed
from harness.ops.samples import Fill

Lazy = Literal["", "conj", "neg", "imag", "zero"]
Role = Literal["argument", "parameter", "buffer"]
NumberType = Literal["float", "int", "bool"]
NumberRole = Literal["argument", "attribute", "training"]
Mode = Literal["", "no_grad", "inference_mode", "autocast_bfloat16", "autocast_float16"]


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
    lazy: Lazy = ""  # the conjugate bit, the negative bit in two spellings, or a zero tensor
    role: Role = "argument"  # a module's members are those of the first call
    values: tuple[float, ...] = ()  # written over the storage's, in the order of the indices
    is_repeat: bool = False  # it is the very object of an earlier input with an equal view
    marked_dims: tuple[int, ...] = ()  # for `mark_dynamic`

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

    @property
    def dynamic_dims(self) -> tuple[int, ...]:
        """The marked dims that can be dynamic: dynamo specialises on sizes 0 and 1."""
        sizes = enumerate(self.layout.shape if self.role == "argument" else ())
        return tuple(dim for dim, size in sizes if dim in self.marked_dims and size > 1)


@dataclass(frozen=True, slots=True)
class Number:
    """A Python number or flag: an argument, or an attribute that is set on the module."""

    value: float
    type: NumberType = "float"
    role: NumberRole = "argument"

    def __post_init__(self) -> None:
        if not math.isfinite(self.value):
            raise ValueError("a number must be finite")

    @property
    def literal(self) -> float:
        convert: Callable[[float], float] = {"int": int, "bool": bool}.get(self.type, float)
        return convert(self.value)


@dataclass(frozen=True, slots=True)
class Call:
    """The arguments of one call, and the storages behind them."""

    storages: tuple[Storage, ...]
    views: tuple[View, ...]
    numbers: tuple[Number, ...] = ()
    mode: Mode = ""

    def __post_init__(self) -> None:
        at_most(max(len(self.storages), len(self.views)), MOST_PARTS, "the number of inputs")
        for view in self.views:
            if not 0 <= view.storage < len(self.storages):
                raise ValueError(f"there is no storage {view.storage}")
            size = self.storages[view.storage].size
            if view.layout.extent > size:
                raise ValueError(f"{view.layout} lies outside its storage of {size} elements")

    def refitted(
        self, views: Sequence[View], storages: Sequence[Storage] = (), *, trim: bool = False
    ) -> "Call":
        """With only the storages in use, each large enough. `trim` also removes their slack."""
        storages = storages or self.storages
        used = list(dict.fromkeys(view.storage for view in views))
        kept = []
        for number in used:
            extent = max(view.layout.extent for view in views if view.storage == number)
            storage = storages[number]
            kept.append(replace(storage, size=extent if trim else max(storage.size, extent)))
        renumbered = tuple(replace(view, storage=used.index(view.storage)) for view in views)
        return replace(self, storages=tuple(kept), views=renumbered)

    @property
    def repeats(self) -> dict[int, int]:
        """For each input that is an earlier one's very object, the position of that."""
        plain = [replace(view, is_repeat=False) for view in self.views]
        first = {at: plain.index(plain[at]) for at, view in enumerate(self.views) if view.is_repeat}
        return {at: of for at, of in first.items() if of < at and plain[at].role == "argument"}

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
