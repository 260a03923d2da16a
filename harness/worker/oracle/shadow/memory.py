"""Shadow memory: for each element that eager computes, how far another right answer may lie.

Beside every storage it keeps a mark per byte, and several float64 copies. The first copy is the
plain float64 run. The others get rounding errors of both signs after each inexact op, so their
spread is that element's sensitivity: wide after a cancellation or next to a discontinuity.
An integer has copies only where the runs disagree on it.
Shadows are addressed with the layout of the real tensor, so views and aliasing need no rules.

A real model would not fit in memory that way, so the shadow then turns coarse: fewer copies, larger
errors, and one spread for each whole tensor.
"""

import functools
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.utils.deterministic
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef

from harness.worker.oracle.arithmetic import distance, is_inexact, widen
from harness.worker.oracle.shadow.marks import Mark, Origin, Tolerance, combined, mixed, worst_of
from harness.worker.oracle.tensors import (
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


@dataclass(slots=True)
class _Entry:
    storage: StorageWeakRef  # it frees the data, but keeps the key from being given to another
    marks: Tensor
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


class Shadow:
    def __init__(self) -> None:
        self.is_coarse = False
        self._entries: dict[int, _Entry] = {}
        self.escaped = Mark.MOVED  # the worst mark that has reached Python, as through .item()
        self.branches: tuple[bool, ...] = ()  # those taken on an open answer
        self.splits_gradient = False
        self.met: set[Mark] = set()
        self.written: set[int] = set()  # the keys of storages
        self.work = 0  # what the run has cost, in elements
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
        component = self._entry(tensor).component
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
        if has_memory(tensor) and self._entry(tensor).perturbed is None and self.is_coarse:
            return [widen(tensor.detach())] * self.run_count
        return self.perturbed(tensor)

    def perturbed(self, tensor: Tensor) -> list[Tensor]:
        """The float64 twins of `tensor`, with its layout. Writing to them changes the shadow."""
        if not has_memory(tensor):
            return [widen(read(tensor)).to(tensor.device) for _ in range(self.run_count)]
        entry, component = self._entry(tensor), tensor.dtype.to_real()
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
            self._entry(tensor).perturbed = None

    def has_perturbed(self, tensor: Tensor) -> bool:
        entry = self._entry(tensor) if has_memory(tensor) else None
        return bool(entry and entry.perturbed and entry.component == tensor.dtype.to_real())

    def spread(self, tensor: Tensor) -> Tensor:
        """How far the perturbed runs lie from the plain float64 one."""
        truth, *others = map(widen, self.perturbed_to_read(tensor))
        return functools.reduce(torch.maximum, (distance(run, truth) for run in others))

    def escape(self, mark: Mark) -> None:
        """A value has reached Python or a shape, where no perturbed run can follow it."""
        self.escaped = max(self.escaped, Mark.BRANCH if mark == Mark.MAGNIFIED else mixed(mark))

    def branch(self, mark: Mark, taken: bool) -> None:
        """A truth value has reached Python."""
        if Mark.ONE_OF_FEW <= mark <= Mark.MIXED:
            self.branches += (taken,)
            self.escaped = max(self.escaped, Mark.ONE_OF_FEW)
        else:
            self.escape(mark)

    def note_write(self, tensor: Tensor, origin: Origin | None) -> None:
        entry = self._entry(tensor)
        entry.origin, entry.is_written = origin, True

    def note_untracked_views(self, tensor: Tensor) -> None:
        if has_memory(tensor):
            self._entry(tensor).is_untracked = True

    def is_untracked(self, tensor: Tensor) -> bool:
        return has_memory(tensor) and self._entry(tensor).is_untracked

    def note_view(self, source: Tensor, copy: Tensor) -> None:
        """`copy` stands for a view of `source`."""
        entry = self._entry(source)
        self._entry(copy).family = entry.family = entry.family or next(self._families)

    def tolerance(self, tensor: Tensor, *, is_padding: bool = False) -> Tolerance:
        """No branch that Python may take writes to padding."""
        if dtype := self._float_behind(tensor):
            return replace(self.tolerance(tensor.view(dtype), is_padding=is_padding), bits_of=dtype)
        marks = self.marks(tensor).cpu()
        escaped = self.escaped if self.escaped > Mark.ROUNDED and not is_padding else Mark.MOVED
        marks = combined(marks, torch.full_like(marks, escaped))
        facts: tuple[Any, ...] = ()
        if has_memory(tensor):
            entry = self._entry(tensor)
            facts = entry.is_untracked, entry.family, entry.origin, entry.is_written
        if worst_of(marks) == Mark.MOVED or not (is_inexact(tensor) or self.has_perturbed(tensor)):
            return Tolerance(marks, None, None, None, None, escaped, *facts)
        perturbed = (widen(read(run)) for run in self.perturbed_to_read(tensor))
        truth = next(perturbed)
        spread, has_nan = torch.zeros(truth.shape, dtype=torch.float64, device="cpu"), truth.isnan()
        has_finite = truth.isfinite()
        for run in perturbed:
            has_finite |= run.isfinite()
            spread, has_nan = torch.maximum(spread, distance(run, truth)), has_nan | run.isnan()
        if self.is_coarse and is_inexact(tensor):
            widest = spread.nan_to_num(0, 0).max()
            spread = widest if spread.isfinite().all() else spread.clamp(min=widest)
        return Tolerance(marks, truth, spread, has_nan, has_finite, escaped, *facts)

    def _float_behind(self, tensor: Tensor) -> torch.dtype | None:
        """The type of the floats whose bits an integer view shows, each one whole."""
        entry = self._entry(tensor) if has_memory(tensor) and not is_inexact(tensor) else None
        dtype = entry.component if entry and entry.perturbed else None
        fits = dtype and dtype.is_floating_point and dtype.itemsize == tensor.element_size()
        return dtype if fits else None

    def scalar_tolerance(self, number: Tensor) -> Tolerance:
        mark = torch.tensor(max(self.escaped, Mark.COMPUTED), dtype=torch.uint8, device="cpu")
        if not is_inexact(number):
            return Tolerance(mark)
        none = torch.zeros((), dtype=torch.float64, device="cpu")
        return Tolerance(mark, widen(number), none, number.isnan())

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
            entry.marks = torch.cat([entry.marks, entry.marks.new_full((grown,), fresh_mark())])
        return entry

    def _stay_small(self) -> None:
        self._entries = {key: e for key, e in self._entries.items() if not e.storage.expired()}
        self.is_coarse |= sum(len(e.marks) for e in self._entries.values()) > _MOST_FINE_BYTES
        for entry in self._entries.values():
            entry.perturbed = entry.perturbed and entry.perturbed[: self.run_count]
