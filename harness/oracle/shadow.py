"""Shadow memory: for each element that eager computes, how far another right answer may lie.

Beside every storage it keeps a mark per byte, and several float64 copies. The first copy is the
plain float64 run. The others get rounding errors of both signs after each inexact op, so their
spread is that element's sensitivity: wide after a cancellation or next to a discontinuity.
Shadows are addressed with the layout of the real tensor, so views and aliasing need no rules.
"""

import enum
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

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

WORLDS = 7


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


UNDEFINED = {
    Mark.MAGNIFIED: "a rounding difference that a discontinuous op magnifies",
    Mark.TIE: "the order of ties",
    Mark.BASIS: "the signs and order of the factors of a matrix",
    Mark.NAN_SIGN: "the sign of a NaN",
    Mark.OUT_OF_RANGE: "a value converted to an integer type that cannot hold it",
    Mark.OVERLAP: "a write that depends on the order of overlapping elements",
    Mark.UNINITIALISED: "uninitialised memory",
    Mark.RANDOM: "random draws",
}


@dataclass(frozen=True, slots=True)
class Allowance:
    marks: Tensor
    worlds: list[Tensor]  # empty unless the values are floating point
    escaped: Mark = Mark.MOVED  # if undefined, the shape is undefined too


@dataclass(slots=True)
class _Entry:
    storage: torch.UntypedStorage  # held, so that its address is not given to another
    marks: Tensor
    component: torch.dtype | None = None
    worlds: list[Tensor] | None = None


def is_inexact(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def widen(tensor: Tensor) -> Tensor:
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


class Shadow:
    def __init__(self) -> None:
        self._entries: dict[int, _Entry] = {}
        self.escaped = Mark.MOVED  # the worst mark that has reached Python, as through .item()
        self.met: set[Mark] = set()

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

    def worlds(self, tensor: Tensor) -> list[Tensor]:
        """The float64 twins of `tensor`, with its layout. Writing to them changes the shadow."""
        if not has_memory(tensor):
            return [widen(read(tensor)).to(tensor.device) for _ in range(WORLDS)]
        entry, component = self._entry(tensor), tensor.dtype.to_real()
        count = entry.storage.nbytes() // component.itemsize
        if entry.worlds is None or entry.component != component or len(entry.worlds[0]) < count:
            flat = whole_storage(tensor, component)
            entry.component = component
            entry.worlds = [flat.to(torch.float64, copy=True) for _ in range(WORLDS)]
        dtype = torch.complex128 if tensor.is_complex() else torch.float64
        twins = (on_storage(w.untyped_storage(), dtype, layout_of(tensor)) for w in entry.worlds)
        return [with_flags_of(tensor, twin) for twin in twins]

    def forget_worlds(self, tensor: Tensor) -> None:
        """After a write through an integer view, the real bytes are all there is to go by."""
        if has_memory(tensor):
            self._entry(tensor).worlds = None

    def allowance(self, tensor: Tensor) -> Allowance:
        marks = self.marks(tensor).cpu()
        if self.escaped in UNDEFINED:
            marks = marks.clamp(min=self.escaped)
        worlds = [read(world) for world in self.worlds(tensor)] if is_inexact(tensor) else []
        return Allowance(marks, worlds, self.escaped)

    def scalar_allowance(self, number: Tensor) -> Allowance:
        mark = torch.tensor(max(self.escaped, Mark.COMPUTED), dtype=torch.uint8, device="cpu")
        return Allowance(mark, [widen(number)] * WORLDS if is_inexact(number) else [])

    def _bytes(self, tensor: Tensor) -> Tensor:
        return byte_view(self._entry(tensor).marks, layout_of(tensor), tensor.element_size())

    def _entry(self, tensor: Tensor, mark: Mark = Mark.COMPUTED) -> _Entry:
        storage = tensor.untyped_storage()
        entry = self._entries.get(storage_key(tensor))
        if entry is None:
            marks = torch.full((storage.nbytes(),), mark, dtype=torch.uint8, device=tensor.device)
            entry = self._entries[storage_key(tensor)] = _Entry(storage, marks)
        if (grown := storage.nbytes() - len(entry.marks)) > 0:  # by resize_
            entry.marks = torch.cat(
                [entry.marks, entry.marks.new_full((grown,), Mark.UNINITIALISED)]
            )
        return entry
