"""Edits to a generated case's inputs. Each returns a case that is valid data."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from harness.ir.case import Call, GeneratedCase, Storage, View
from harness.ir.dtypes import COMPLEX
from harness.ir.layout import Layout
from harness.ir.style import Style


def fitted(storages: Sequence[Storage], views: Sequence[View], *, trim: bool = False) -> Call:
    """A call whose storages are all in use, and large enough. `trim` also removes their slack."""
    used = list(dict.fromkeys(view.storage for view in views))
    kept = []
    for number in used:
        extent = max(view.layout.extent for view in views if view.storage == number)
        storage = storages[number]
        kept.append(replace(storage, size=extent if trim else max(storage.size, extent)))
    return Call(tuple(kept), tuple(replace(v, storage=used.index(v.storage)) for v in views))


def with_calls(case: GeneratedCase, change: Callable[[Call], Call]) -> GeneratedCase:
    return replace(case, calls=tuple(map(change, case.calls)))


def with_views(case: GeneratedCase, change: Callable[[View], View]) -> GeneratedCase:
    return with_calls(case, lambda call: fitted(call.storages, [*map(change, call.views)]))


def with_storages(case: GeneratedCase, change: Callable[[Storage], Storage]) -> GeneratedCase:
    return with_calls(case, lambda call: Call(tuple(map(change, call.storages)), call.views))


def with_layouts(
    case: GeneratedCase, change: Callable[[Layout], Layout], only: int | None = None
) -> GeneratedCase:
    """`change` applied to every input, or to the one at position `only`."""

    def edit(call: Call) -> Call:
        views = [
            replace(view, layout=change(view.layout)) if only in (None, at) else view
            for at, view in enumerate(call.views)
        ]
        return fitted(call.storages, views)

    return with_calls(case, edit)


def trimmed(case: GeneratedCase) -> GeneratedCase:
    return with_calls(case, lambda call: fitted(call.storages, call.views, trim=True))


def unshared(case: GeneratedCase, only: int | None = None) -> GeneratedCase:
    def edit(call: Call) -> Call:
        copies = [call.storages[view.storage] for view in call.views]
        views = [
            replace(view, storage=len(call.storages) + at) if only in (None, at) else view
            for at, view in enumerate(call.views)
        ]
        return fitted([*call.storages, *copies], views)

    return with_calls(case, edit)


def single_calls(case: GeneratedCase) -> list[GeneratedCase]:
    return [replace(case, calls=(call,)) for call in case.calls]


def retyped(case: GeneratedCase, dtypes: Collection[str], to: str) -> GeneratedCase:
    """Indices keep their type."""
    if to not in COMPLEX:
        case = with_calls(case, lambda call: _unconjugated(call, dtypes))
    return with_storages(
        case, lambda s: replace(s, dtype=to) if s.dtype in dtypes and not s.holds_indices else s
    )


def _unconjugated(call: Call, dtypes: Collection[str]) -> Call:
    views = (
        replace(v, lazy="") if v.lazy == "conj" and call.storages[v.storage].dtype in dtypes else v
        for v in call.views
    )
    return Call(call.storages, tuple(views))


def resized(case: GeneratedCase, sizes: Mapping[int, int], *, literals: bool) -> GeneratedCase:
    """Every dim of one of `sizes` changed, and with `literals` those numbers in the steps too."""

    def scaled(found: re.Match[str]) -> str:
        number = int(found[0])
        if number in sizes:
            return str(sizes[number])
        for old in sorted(sizes, reverse=True):  # a product of sizes, as in a reshape
            if old > 1 and number > old and not number % old:
                number = number // old * sizes[old]
        return str(number)

    def relaid(layout: Layout) -> Layout:
        shape = tuple(sizes.get(size, size) for size in layout.shape)
        return layout if shape == layout.shape else Style.of(layout).layout(shape, layout.offset)

    lines = case.program.lines
    if literals:
        lines = tuple(re.sub(r"(?<![\w.])\d+(?![\w.])", scaled, line) for line in lines)
    case = with_storages(
        case, lambda s: replace(s, bound=sizes.get(s.bound, s.bound) if s.bound else 0)
    )
    return replace(with_layouts(case, relaid), program=replace(case.program, lines=lines))


def without_dim(case: GeneratedCase, dim: int) -> GeneratedCase:
    """Drops `dim`, counted from the end if negative, from the inputs that have another."""

    def dropped(layout: Layout) -> Layout:
        rank = len(layout.shape)
        if rank < 2 or not -rank <= dim < rank:
            return layout
        at = dim % rank
        shape = layout.shape[:at] + layout.shape[at + 1 :]
        return Style.of(layout).without_dim(at).layout(shape, layout.offset)

    return with_layouts(case, dropped)


def all_layouts(case: GeneratedCase) -> list[Layout]:
    return [view.layout for call in case.calls for view in call.views]
