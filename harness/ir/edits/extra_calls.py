"""Other inputs for what a case has compiled: a call costs a thousandth of a compilation."""

import contextlib
import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from harness.ir.case import Case, GeneratedCase
from harness.ir.edits.inputs import resized, sizes_in
from harness.ir.layouts.offsets import OFFSETS
from harness.ir.programs.node import Node, Torch
from harness.ir.tensors.dtypes import FLOAT, INTEGER
from harness.ir.tensors.inputs import Call, Storage, View
from harness.ir.tensors.layout import Layout
from harness.ops.op import Tag
from harness.ops.samples import Fill

Change = Literal["values", "offsets", "sharing", "sizes", "strides"]
_STATIC: tuple[Change, ...] = (*("values", "values", "offsets") * 4, "sharing")
_DYNAMIC: tuple[Change, ...] = ("sizes", "values", "sizes", "offsets", "sizes", "strides")
# Other floats lie within 4 of zero and are never whole, and other integers are odd. These come last,
# since the oracle is asked about them more often, and it judges only a few calls.
_LAST: tuple[Fill, ...] = ("whole", "wide") * 3
_FOR_EACH_CALL, _MOST = 40, 96
_MOST_ELEMENTS = 20_000  # of a call; beyond that it is no longer cheap
_SIZES = (2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 33)  # around the widths of vectors
_TAKE_ANY_VALUE = {Tag.VIEW, Tag.REDUCTION, Tag.MOVEMENT}


@dataclass(frozen=True, slots=True)
class ExtraCall:
    case: GeneratedCase
    change: Change
    of: int  # the position of the call that it varies
    call: Call

    def as_case(self) -> GeneratedCase:
        """With the calls that lead to the same compilation. No guard depends on values."""
        case = self.case
        stands_alone = self.change == "values" and len(case.calls) == 1
        return replace(case, calls=(*(() if stands_alone else case.calls), self.call))


def extra_calls(given: Case) -> list[ExtraCall]:
    """The same ones every time. Opaque code has none, nor do calls that depend on each other."""
    if (case := given.data) is None:
        return []
    if case.feed_back or case.needs or any(sum(c.sizes) > _MOST_ELEMENTS for c in case.calls):
        return []
    rng = random.Random(case.id)
    shapes = {tuple(view.layout.shape for view in call.views) for call in case.calls}
    is_marked = any(view.dynamic_dims for view in case.calls[0].views)
    changes = _DYNAMIC if case.dynamic or is_marked or len(shapes) > 1 else _STATIC
    variation, found = _Variation(rng, case), []
    for change in itertools.islice(
        itertools.cycle(changes), min(_FOR_EACH_CALL * len(case.calls), _MOST)
    ):
        of = rng.randrange(len(case.calls))
        with contextlib.suppress(ValueError):  # beyond the limits of a case
            changed = variation.changed(of, change)
            call = variation.refilled(changed or case.calls[of], any_fill=changed is None)
            if sum(call.sizes) <= _MOST_ELEMENTS:
                found.append(ExtraCall(case, change if changed else "values", of, call))
    for fill in () if any(map(_reads_bits, case.program.steps)) else _LAST:
        of = rng.randrange(len(case.calls))
        found.append(ExtraCall(case, "values", of, variation.refilled(case.calls[of], fill=fill)))
    return found


class _Variation:
    """A module's members stay as they are, since the module is not made again."""

    def __init__(self, rng: random.Random, case: GeneratedCase) -> None:
        self._rng, self._case = rng, case
        self._is_wild = all(map(_takes_any_value, case.program.steps))

    def changed(self, of: int, change: Change) -> Call | None:
        """None if it cannot be changed in that way."""
        call = self._case.calls[of]
        edits = {"offsets": self._moved, "sharing": self._shared, "strides": self._stepped}
        if change == "sizes" and not self._case.is_module:
            changed = self._resized(of)
        else:
            changed = edits[change](call) if change in edits else call
        return None if changed == call else changed

    def refilled(self, call: Call, *, any_fill: bool = True, fill: Fill | None = None) -> Call:
        rng, members = self._rng, {v.storage for v in call.views if v.role != "argument"}

        def refill(storage: Storage) -> Storage:
            is_free = any_fill and storage.fill == "mixed"
            new = fill or rng.choice(self._fills(storage.dtype)) if is_free else storage.fill
            return replace(storage, fill=new, seed=rng.randrange(1000), marked=False)

        storages = (s if at in members else refill(s) for at, s in enumerate(call.storages))
        return replace(call, storages=tuple(storages))

    def _fills(self, dtype: str) -> list[Fill]:
        fills: list[Fill] = ["mixed", "mixed", "decimal", "all-positive"]
        if self._is_wild:
            fills += ("ties", "all-equal")
        if self._is_wild and not self._case.gradient and dtype in FLOAT:
            fills += ("special", "special")
        if self._is_wild and dtype in INTEGER:
            fills += ("extreme", "large")
        return fills

    def _moved(self, call: Call) -> Call:
        """The views of one storage move together."""
        shifts = [self._rng.choice(OFFSETS) for _ in call.storages]
        views = [
            _laid_out(view, replace(view.layout, offset=view.layout.offset + shifts[view.storage]))
            for view in call.views
        ]
        moved = {new.storage for new, old in zip(views, call.views, strict=True) if new != old}
        storages = (
            replace(storage, size=storage.size + (shifts[at] if at in moved else 0))
            for at, storage in enumerate(call.storages)
        )
        return replace(call, storages=tuple(storages), views=tuple(views))

    def _shared(self, call: Call) -> Call:
        """One input goes into another's storage, or leaves the one that it shares."""
        if not (pairs := list(_alike(call))):
            return call
        (host, guest), views = self._rng.choice(pairs), list(call.views)
        own = call.storages[views[guest].storage]
        is_shared = views[guest].storage == views[host].storage
        home = len(call.storages) if is_shared else views[host].storage
        views[guest] = replace(views[guest], storage=home, is_repeat=False)
        return call.refitted(views, [*call.storages, own])

    def _stepped(self, call: Call) -> Call:
        step = self._rng.choice((2, 3))

        def stepped(layout: Layout) -> Layout:
            return replace(layout, stride=tuple(s * step if s > 1 else s for s in layout.stride))

        return call.refitted([_laid_out(view, stepped(view.layout)) for view in call.views])

    def _resized(self, of: int) -> Call:
        one = replace(self._case, calls=self._case.calls[of : of + 1])
        sizes = sizes_in(one) - {0, 1}
        varying = sorted(sizes - set.intersection(*map(_sizes_of, self._case.calls)) or sizes)
        if not varying:
            return one.calls[0]
        to = {self._rng.choice(varying): self._rng.choice(_SIZES)}
        return resized(one, to, arguments=False).calls[0]


def _takes_any_value(step: Node) -> bool:
    """Many an op is not meant for NaN or huge numbers. Nor are bytes that get another type."""
    op = step.op
    is_general = any(s.any_shape for s in op.samples) or not _TAKE_ANY_VALUE.isdisjoint(op.tags)
    has_draws = "_random_samples" in dict(step.kwargs)  # they become indices
    return not (_reads_bits(step) or has_draws) and (is_general or not op.samples)


def _reads_bits(step: Node) -> bool:
    """A user's op may."""
    reinterprets = step.spelling == ".view" and any(isinstance(a, Torch) for a in step.args)
    return bool(step.external) or reinterprets


def _sizes_of(call: Call) -> set[int]:
    return {size for view in call.views for size in view.layout.shape}


def _laid_out(view: View, layout: Layout) -> View:
    return replace(view, layout=layout) if view.role == "argument" else view


def _alike(call: Call) -> Iterator[tuple[int, int]]:
    """The pairs of arguments for which one storage's values would do."""
    free = [at for at, view in enumerate(call.views) if view.role == "argument" and not view.values]
    for pair in itertools.combinations(free, 2):
        a, b = (call.storages[call.views[at].storage] for at in pair)
        if (a.dtype, a.fill, a.bound) == (b.dtype, b.fill, b.bound):
            yield pair
