"""Shadow memory: for each element that eager computes, how far another right answer may lie.

Beside every storage it keeps a mark per byte, and several float64 copies. The first copy is the
plain float64 run. The others get rounding errors of both signs after each inexact op, so their
spread is that element's sensitivity: wide after a cancellation or next to a discontinuity.
An integer has copies only where the runs disagree on it.
Shadows are addressed with the layout of the real tensor, so views and aliasing need no rules.

A real model would not fit in memory that way, so the shadow then turns coarse: fewer copies, with
larger errors.
"""

import functools
import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass

import torch
import torch.utils.deterministic
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef

from harness.worker.oracle.arithmetic import distance, is_inexact, magnitude, roundoff, widen
from harness.worker.oracle.shadow.detours import Detours
from harness.worker.oracle.shadow.escapes import Escapes
from harness.worker.oracle.shadow.marks import Mark, Origin
from harness.worker.oracle.shadow.noise import MOST_RUNS, Noise
from harness.worker.oracle.tensors import (
    assign,
    byte_view,
    has_memory,
    layout_of,
    on_storage,
    read,
    storage_key,
    strided,
    whole_storage,
    with_flags_of,
)

_COARSE_RUNS = 3
_MOST_FINE_BYTES = 16 << 20  # of the live storages
_OUTSIDE_ROUNDINGS = 2  # what a result is allowed that no operator has computed
_FLOAT32 = roundoff(torch.float32)  # kernels add up halves in float32
_LEAST_MASK = 9000
_PATTERN = 0xA5  # in fresh memory, so that any write shows


@dataclass(slots=True)
class Entry:
    storage: StorageWeakRef  # it frees the data, but keeps the key from being given to another
    marks: Tensor
    contents: Tensor  # its bytes, as the last operator left them
    dtype: torch.dtype  # of its first tensor
    draws: Tensor | None = None  # for each element of that type
    component: torch.dtype | None = None
    perturbed: list[Tensor] | None = None
    origin: Origin | None = None
    is_written: bool = False
    is_untracked: bool = False  # it has views that a compiler is free to make copies of
    family: int = 0  # if not 0, the storages with this number stand for one


def fresh_mark() -> Mark:
    """Of memory that nothing has written to. Deterministic mode fills it."""
    fills = torch.utils.deterministic.fill_uninitialized_memory  # type: ignore[attr-defined]
    defined = torch.are_deterministic_algorithms_enabled() and fills
    return Mark.MOVED if defined else Mark.UNINITIALISED


def _has_other_bits(view: Tensor, dtype: torch.dtype) -> Tensor:
    """Where `view` meets a zero or a NaN of type `dtype`, which an exact result may spell otherwise."""
    flat = whole_storage(view, dtype)
    where = ((flat == 0) | flat.isnan()).repeat_interleave(dtype.itemsize)
    where = torch.nn.functional.pad(where, (0, dtype.itemsize))
    return byte_view(where, layout_of(view), view.element_size()).any(-1)


def _scale_of(values: Tensor) -> Tensor:
    """The largest magnitude. A mask, such as -1e9 among logits, sets only its own."""
    sizes = magnitude(values)
    if not values.numel():
        return sizes
    if not values.is_complex():
        is_mask = (values <= -_LEAST_MASK) & (sizes >= sizes.max() * 0.99)
        rest = sizes.masked_fill(is_mask, 0).max()
        if is_mask.sum() > 1 and rest < sizes.max() / 100:
            return sizes.clamp(min=rest)
    return sizes.max().expand_as(sizes)


class Shadow:
    def __init__(self) -> None:
        self.is_coarse = False
        self._entries: dict[int, Entry] = {}
        self.escapes, self.detours = Escapes(), Detours()
        self.splits_gradient = False
        self.met: set[Mark] = set()
        self.written: set[int] = set()  # the keys of storages
        self.work = 0  # what the run has cost, in elements
        self._most_elements = 0  # of a storage
        self._families = itertools.count(1)

    @property
    def run_count(self) -> int:
        return _COARSE_RUNS if self.is_coarse else MOST_RUNS

    def adopt(self, tensors: Iterable[Tensor]) -> None:
        """Start to track the storages of these exact `tensors`, unless they are tracked already."""
        for tensor in filter(has_memory, tensors):
            self.entry(tensor, Mark.MOVED)

    def allocate(self, tensor: Tensor, *, is_blank: bool) -> None:
        """An operator has made its storage. If `is_blank`, it has written nothing there."""
        if is_blank and fresh_mark() == Mark.UNINITIALISED:
            whole_storage(tensor, torch.uint8).fill_(_PATTERN)
        self.entry(tensor, fresh_mark())

    def notice_writes(self, tensor: Tensor) -> None:
        """Takes in what has been written to `tensor` by no operator, but by Triton, C++ or numpy."""
        if not has_memory(tensor):
            return
        entry, now = self.entry(tensor), whole_storage(tensor, torch.uint8)
        if not torch.equal(self._bytes(tensor, now), self._bytes(tensor, entry.contents)):
            flat = whole_storage(tensor, entry.dtype)
            changed = self._bytes(flat, now != entry.contents).any(-1)
            self._computed_outside(flat, changed)
            self.escapes.value(Mark.ROUNDED)  # we cannot see what it has read

    def _computed_outside(self, flat: Tensor, where: Tensor) -> None:
        """Nothing tells how each element has rounded, so all are allowed what the largest is."""
        mark = Mark.ROUNDED if is_inexact(flat) else Mark.MOVED
        self.set_marks(flat, self.marks(flat).masked_fill(where, mark))
        if is_inexact(flat):
            values = widen(flat[where])
            error = self.outside_error(values, max(roundoff(flat.dtype), self.escapes.roundoff))
            for run, twin in enumerate(self.perturbed(flat)):
                twin[where] = Noise(self.work, run).absolute(values, error)
        else:
            self.forget_perturbed(flat)
        self.note_write(flat, None)

    def outside_error(self, values: Tensor, roundoff: float) -> Tensor:
        """Of each of the values that a kernel has computed, perhaps as a sum over its largest input."""
        terms = max(self._most_elements / max(values.numel(), 1), math.sqrt(self._most_elements))
        error = _OUTSIDE_ROUNDINGS * roundoff + min(roundoff, _FLOAT32) * math.sqrt(terms)
        return error * _scale_of(values)

    def marks(self, tensor: Tensor) -> Tensor:
        if not has_memory(tensor):
            shape = layout_of(tensor).shape
            return torch.full(shape, Mark.ROUNDED, dtype=torch.uint8, device="cpu")
        marks = self._bytes(tensor).amax(-1)
        component = self.entry(tensor).component
        if component is None or component == tensor.dtype.to_real():
            return marks
        # The perturbed runs cannot be read under this type.
        is_loose = marks > Mark.ROUNDED
        if component.is_floating_point and not is_inexact(tensor):
            is_loose = (marks > Mark.COMPUTED) | (marks > 0) & _has_other_bits(tensor, component)
        return marks.masked_fill(is_loose & (marks < Mark.BITS), Mark.BITS)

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
        if not is_inexact(tensor) and not self.has_perturbed(tensor):
            return [tensor] * self.run_count
        if has_memory(tensor) and self.entry(tensor).perturbed is None and self.is_coarse:
            return [widen(tensor.detach())] * self.run_count
        return self.perturbed(tensor)

    def perturbed(self, tensor: Tensor) -> list[Tensor]:
        """The float64 twins of `tensor`, with its layout. Writing to them changes the shadow."""
        if not has_memory(tensor):
            return [widen(read(tensor)).to(tensor.device) for _ in range(self.run_count)]
        entry, component = self.entry(tensor), tensor.dtype.to_real()
        wide = torch.float64 if is_inexact(tensor) else component
        count = tensor.untyped_storage().nbytes() // component.itemsize
        if (
            entry.perturbed is None
            or entry.component != component
            or len(entry.perturbed[0]) < count
        ):
            flat = whole_storage(tensor, component)
            entry.component = component
            entry.perturbed = [flat.to(wide, copy=True) for _ in range(self.run_count)]
        dtype = torch.complex128 if tensor.is_complex() else wide
        twins = (on_storage(w.untyped_storage(), dtype, layout_of(tensor)) for w in entry.perturbed)
        return [with_flags_of(tensor, twin) for twin in twins]

    def forget_perturbed(self, tensor: Tensor) -> None:
        """After a write through an integer view, the real bytes are all there is to go by."""
        if has_memory(tensor):
            self.entry(tensor).perturbed = None

    def has_perturbed(self, tensor: Tensor) -> bool:
        entry = self.entry(tensor) if has_memory(tensor) else None
        return bool(entry and entry.perturbed and entry.component == tensor.dtype.to_real())

    def spread(self, tensor: Tensor) -> Tensor:
        """How far the perturbed runs lie from the plain float64 one."""
        truth, *others = map(widen, self.perturbed_to_read(tensor))
        return functools.reduce(torch.maximum, (distance(run, truth) for run in others))

    def draws(self, tensor: Tensor) -> Tensor | None:
        """For each element, the number of the one random draw that it follows from, or 0."""
        entry = self.entry(tensor) if has_memory(tensor) else None
        if entry is None or entry.draws is None or entry.dtype != tensor.dtype:
            return None
        return strided(entry.draws, layout_of(tensor))

    def set_draws(self, tensor: Tensor, draws: Tensor | None) -> None:
        entry = self.entry(tensor)
        if entry.dtype != tensor.dtype:
            entry.draws = None
        elif draws is not None and entry.draws is None:
            entry.draws = torch.zeros_like(whole_storage(tensor), dtype=torch.int64)
        if (target := self.draws(tensor)) is not None:
            assign(target, torch.zeros_like(target) if draws is None else draws)

    def note_write(self, tensor: Tensor, origin: Origin | None) -> None:
        entry = self.entry(tensor)
        entry.origin, entry.is_written = origin, True
        now = self._bytes(tensor, whole_storage(tensor, torch.uint8))
        assign(self._bytes(tensor, entry.contents), now)

    def note_untracked_views(self, tensor: Tensor) -> None:
        if has_memory(tensor):
            self.entry(tensor).is_untracked = True

    def is_untracked(self, tensor: Tensor) -> bool:
        return has_memory(tensor) and self.entry(tensor).is_untracked

    def note_view(self, source: Tensor, copy: Tensor) -> None:
        """`copy` stands for a view of `source`."""
        entry = self.entry(source)
        self.entry(copy).family = entry.family = entry.family or next(self._families)

    def _bytes(self, tensor: Tensor, flat: Tensor | None = None) -> Tensor:
        """The part of `flat`, or of the marks, that stands for the bytes of `tensor`."""
        flat = self.entry(tensor).marks if flat is None else flat
        return byte_view(flat, layout_of(tensor), tensor.element_size())

    def entry(self, tensor: Tensor, mark: Mark | None = None) -> Entry:
        """A new one gets `mark`. Without one, it holds a constant, or what Python has computed."""
        entry = self._entries.get(storage_key(tensor))
        if entry is None:
            contents = whole_storage(tensor, torch.uint8).clone()
            marks = torch.full_like(contents, Mark.COMPUTED if mark is None else mark)
            entry = Entry(StorageWeakRef(tensor.untyped_storage()), marks, contents, tensor.dtype)
            self._entries[storage_key(tensor)] = entry
            self._most_elements = max(self._most_elements, len(contents) // tensor.element_size())
            self._stay_small()
            if mark is None and self.escapes.worst >= Mark.ROUNDED:
                flat = whole_storage(tensor)
                self._computed_outside(flat, torch.ones_like(flat, dtype=torch.bool))
        elif tensor.untyped_storage().nbytes() > len(entry.marks):  # by resize_
            grown = whole_storage(tensor, torch.uint8)[len(entry.marks) :]
            entry.marks = torch.cat([entry.marks, torch.full_like(grown, fresh_mark())])
            entry.contents, entry.draws = torch.cat([entry.contents, grown]), None
        return entry

    def _stay_small(self) -> None:
        self._entries = {key: e for key, e in self._entries.items() if not e.storage.expired()}
        self.is_coarse |= sum(len(e.marks) for e in self._entries.values()) > _MOST_FINE_BYTES
        for entry in self._entries.values():
            entry.perturbed = entry.perturbed and entry.perturbed[: self.run_count]
