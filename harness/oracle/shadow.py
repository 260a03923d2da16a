"""Shadow memory: for each element that eager computes, how far another right answer may lie.

Beside every storage it keeps a mark per byte, and several float64 copies. The first copy is the
plain float64 run. The others get rounding errors of both signs after each inexact op, so their
spread is that element's sensitivity: wide after a cancellation or next to a discontinuity.
Shadows are addressed with the layout of the real tensor, so views and aliasing need no rules.

A real model would not fit in memory that way, so the shadow then turns coarse: fewer copies, larger
errors, and one spread for each whole tensor.
"""

import enum
import functools
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef

from harness.oracle.arithmetic import distance, is_inexact, widen
from harness.oracle.tensors import (
    byte_view,
    has_memory,
    layout_of,
    on_storage,
    read,
    storage_key,
    whole_storage,
    with_flags_of,
)

MOST_RUNS = 7
_COARSE_RUNS = 3
_MOST_FINE_BYTES = 16 << 20  # of the live storages


class Mark(enum.IntEnum):
    """How well an element is determined. Combining two elements keeps the larger mark."""

    MOVED = 0
    COMPUTED = 1  # arithmetic that needed no rounding
    ROUNDED = 2
    MAGNIFIED = 3
    TIE = 4
    BASIS = 5
    NAN_SIGN = 6
    OUT_OF_RANGE = 7
    OVERLAP = 8
    UNINITIALISED = 9
    RANDOM = 10
    UNTRACKED = 11
    SPLIT_GRADIENT = 12
    OPTIONAL_COPY = 13
    NO_BAG = 14


UNDEFINED = {
    Mark.MAGNIFIED: "a rounding difference that a discontinuous op magnifies",
    Mark.TIE: "the order of ties",
    Mark.BASIS: "the signs and order of the factors of a matrix",
    Mark.NAN_SIGN: "the sign of a NaN",
    Mark.OUT_OF_RANGE: "a value that its integer type cannot hold",
    Mark.OVERLAP: "a write that depends on the order of overlapping elements",
    Mark.UNINITIALISED: "uninitialised memory",
    Mark.RANDOM: "random draws",
    Mark.UNTRACKED: "what shares memory through an unsafe split",
    Mark.SPLIT_GRADIENT: "how a gradient is shared among elements that have one address",
    Mark.OPTIONAL_COPY: "whether a reshape copies",
    Mark.NO_BAG: "indices past the last offset of an embedding bag",
}


@dataclass(frozen=True, slots=True)
class Tolerance:
    marks: Tensor
    truth: Tensor | None  # the plain float64 run, if the values are floating point
    spread: Tensor | None  # how far the other runs lie from it
    escaped: Mark = Mark.MOVED  # if undefined, the shape is undefined too
    is_untracked: bool = False
    family: int = 0

    def split(self, size: int) -> Iterator["Tolerance"]:
        """For each run of `size` elements of the flattened tensor."""
        for start in range(0, self.marks.numel(), size):
            marks, truth, spread = (
                part.reshape(-1)[start : start + size] if part is not None and part.dim() else part
                for part in (self.marks, self.truth, self.spread)
            )
            assert marks is not None
            yield replace(self, marks=marks, truth=truth, spread=spread)


@dataclass(slots=True)
class _Entry:
    storage: StorageWeakRef  # it frees the data, but keeps the key from being given to another
    marks: Tensor
    component: torch.dtype | None = None
    perturbed: list[Tensor] | None = None
    picks: list[Tensor] | None = None  # a pool's indices, as each perturbed run chose them
    is_untracked: bool = False  # it has views that a compiler is free to make copies of
    family: int = 0  # if not 0, a backend may keep all storages with this number as one


class Shadow:
    def __init__(self) -> None:
        self.is_coarse = False
        self._entries: dict[int, _Entry] = {}
        self.escaped = Mark.MOVED  # the worst mark that has reached Python, as through .item()
        self.splits_gradient = False
        self.met: set[Mark] = set()
        self._families = itertools.count(1)

    @property
    def run_count(self) -> int:
        return _COARSE_RUNS if self.is_coarse else MOST_RUNS

    def adopt(self, tensors: Iterable[Tensor], mark: Mark = Mark.MOVED) -> None:
        """Start to track the storages of `tensors`, unless they are tracked already."""
        for tensor in tensors:
            if has_memory(tensor):
                self._entry(tensor, mark)

    def marks(self, tensor: Tensor) -> Tensor:
        if not has_memory(tensor):
            shape = layout_of(tensor).shape
            return torch.full(shape, Mark.ROUNDED, dtype=torch.uint8, device="cpu")
        marks = self._bytes(tensor).amax(-1)
        if self._entry(tensor).component and not is_inexact(tensor):  # the bits of computed floats
            return marks.masked_fill(
                (marks > Mark.MOVED) & (marks < Mark.MAGNIFIED), Mark.MAGNIFIED
            )
        return marks

    def set_marks(self, tensor: Tensor, marks: Tensor) -> None:
        if not has_memory(tensor) or not tensor.numel():
            return
        target, marks = self._bytes(tensor), marks.to(tensor.device).expand(tensor.shape)
        if layout_of(tensor).is_expanded:  # copy_ refuses such a target
            target.fill_(int(marks.max()))
        else:
            target.copy_(marks.unsqueeze(-1))

    def perturbed_to_read(self, tensor: Tensor) -> list[Tensor]:
        """As `perturbed`, but a coarse shadow keeps no copies of what nothing has written to."""
        if has_memory(tensor) and self._entry(tensor).perturbed is None and self.is_coarse:
            return [widen(tensor.detach())] * self.run_count
        return self.perturbed(tensor)

    def perturbed(self, tensor: Tensor) -> list[Tensor]:
        """The float64 twins of `tensor`, with its layout. Writing to them changes the shadow."""
        if not has_memory(tensor):
            return [widen(read(tensor)).to(tensor.device) for _ in range(self.run_count)]
        entry, component = self._entry(tensor), tensor.dtype.to_real()
        count = tensor.untyped_storage().nbytes() // component.itemsize
        if (
            entry.perturbed is None
            or entry.component != component
            or len(entry.perturbed[0]) < count
        ):
            flat = whole_storage(tensor, component)
            entry.component = component
            entry.perturbed = [flat.to(torch.float64, copy=True) for _ in range(self.run_count)]
        dtype = torch.complex128 if tensor.is_complex() else torch.float64
        twins = (on_storage(w.untyped_storage(), dtype, layout_of(tensor)) for w in entry.perturbed)
        return [with_flags_of(tensor, twin) for twin in twins]

    def forget_perturbed(self, tensor: Tensor) -> None:
        """After a write through an integer view, the real bytes are all there is to go by."""
        if has_memory(tensor):
            self._entry(tensor).perturbed = None

    def set_picks(self, indices: Tensor, picks: list[Tensor]) -> None:
        self._entry(indices).picks = picks

    def picks(self, indices: Tensor) -> list[Tensor] | None:
        return self._entry(indices).picks

    def note_untracked_views(self, tensor: Tensor) -> None:
        if has_memory(tensor):
            self._entry(tensor).is_untracked = True

    def is_untracked(self, tensor: Tensor) -> bool:
        return has_memory(tensor) and self._entry(tensor).is_untracked

    def note_optional_copy(self, source: Tensor, copy: Tensor) -> None:
        entry = self._entry(source)
        self._entry(copy).family = entry.family = entry.family or next(self._families)

    def note_write(self, target: Tensor) -> None:
        """The write may or may not show in the other storages of its family."""
        if not (family := self._family(target)):
            return
        for key, entry in self._entries.items():
            if entry.family == family and key != storage_key(target):
                entry.marks.fill_(Mark.OPTIONAL_COPY)

    def tolerance(self, tensor: Tensor) -> Tolerance:
        marks = self.marks(tensor).cpu()
        sharing = (self.is_untracked(tensor), self._family(tensor))
        if self.escaped in UNDEFINED:
            marks = marks.clamp(min=self.escaped)
        if not is_inexact(tensor):
            return Tolerance(marks, None, None, self.escaped, *sharing)
        perturbed = map(read, self.perturbed_to_read(tensor))
        truth = next(perturbed)
        spread = functools.reduce(torch.maximum, (distance(run, truth) for run in perturbed))
        if self.is_coarse and spread.numel():
            widest = spread.nan_to_num(0, 0).max()
            spread = widest if spread.isfinite().all() else spread.clamp(min=widest)
        return Tolerance(marks, truth, spread, self.escaped, *sharing)

    def scalar_tolerance(self, number: Tensor) -> Tolerance:
        mark = torch.tensor(max(self.escaped, Mark.COMPUTED), dtype=torch.uint8, device="cpu")
        if not is_inexact(number):
            return Tolerance(mark, None, None)
        return Tolerance(mark, widen(number), torch.zeros((), dtype=torch.float64, device="cpu"))

    def _family(self, tensor: Tensor) -> int:
        return self._entry(tensor).family if has_memory(tensor) else 0

    def _bytes(self, tensor: Tensor) -> Tensor:
        return byte_view(self._entry(tensor).marks, layout_of(tensor), tensor.element_size())

    def _entry(self, tensor: Tensor, mark: Mark = Mark.COMPUTED) -> _Entry:
        storage = tensor.untyped_storage()
        entry = self._entries.get(storage_key(tensor))
        if entry is None:
            marks = torch.full((storage.nbytes(),), mark, dtype=torch.uint8, device=tensor.device)
            entry = self._entries[storage_key(tensor)] = _Entry(StorageWeakRef(storage), marks)
            self._stay_small()
        if (grown := storage.nbytes() - len(entry.marks)) > 0:  # by resize_
            entry.marks = torch.cat(
                [entry.marks, entry.marks.new_full((grown,), Mark.UNINITIALISED)]
            )
        return entry

    def _stay_small(self) -> None:
        self._entries = {key: e for key, e in self._entries.items() if not e.storage.expired()}
        self.is_coarse |= sum(len(e.marks) for e in self._entries.values()) > _MOST_FINE_BYTES
        for entry in self._entries.values():
            entry.perturbed = entry.perturbed and entry.perturbed[: self.run_count]
