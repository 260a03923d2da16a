"""How to reach a layout from a flat storage with slices, `view`, `permute` and `expand`.

People read these more easily than `as_strided`, and torch_xla gets them right where it gets
`as_strided` wrong.
"""

import itertools
import math
from dataclasses import dataclass

from harness.ir.tensors.layout import Layout, Shape


@dataclass(frozen=True, slots=True)
class Recipe:
    """`storage[start:stop].view(box)[cuts].permute(order).expand(shape)`."""

    start: int
    box: Shape
    cuts: tuple[range, ...]
    order: tuple[int, ...]

    @property
    def stop(self) -> int:
        return self.start + math.prod(self.box)


def find_recipe(layout: Layout, size: int, *, exact: bool) -> Recipe | None:
    """A recipe for `layout` in a storage of `size` elements, or None if only as_strided gives it.

    Unless `exact`, the strides that never move the address may come out differently.
    """
    rank = len(layout.shape)
    if not layout.numel:
        if exact and (layout.stride != Layout.dense(layout.shape).stride or layout.offset > size):
            return None
        cuts = tuple(range(n) for n in layout.shape)
        return Recipe(min(layout.offset, size), layout.shape, cuts, tuple(range(rank)))
    if exact and (1, 0) in layout.dims:
        return None

    moving = [dim for dim, (n, s) in enumerate(layout.dims) if s and (exact or n > 1)]
    moving.sort(key=lambda dim: (-layout.stride[dim], layout.shape[dim] == 1))
    fitted = _fit([layout.dims[dim] for dim in moving], layout.offset, size)
    if fitted is None:
        return None
    start, box, cut_list = fitted
    for dim in range(rank):
        if dim not in moving:
            at = min(dim, len(moving))
            moving.insert(at, dim)
            box.insert(at, 1)
            cut_list.insert(at, range(1))
    return Recipe(start, tuple(box), tuple(cut_list), tuple(map(moving.index, range(rank))))


def _fit(
    dims: list[tuple[int, int]], offset: int, size: int
) -> tuple[int, list[int], list[range]] | None:
    """Cut `dims`, outermost first, out of one contiguous box that lies inside the storage."""
    if not dims:
        return offset, [], []
    units = [*itertools.accumulate((stride for _, stride in dims[:-1]), math.gcd), 1]
    steps = [stride // unit for (_, stride), unit in zip(dims, units, strict=True)]
    spans = [(n - 1) * step + 1 for (n, _), step in zip(dims, steps, strict=True)]
    box = [spans[0], *(outer // inner for outer, inner in itertools.pairwise(units))]
    if any(span > room for span, room in zip(spans, box, strict=True)):
        return None

    # The box may end past the storage although the view does not: start it earlier then.
    start, cuts = offset, []
    for span, room, step, unit in zip(spans, box, steps, units, strict=True):
        excess = max(0, start + math.prod(box) - size)
        first = min(room - span, -(-excess // unit), start // unit)
        start -= first * unit
        cuts.append(range(first, first + span, step))
    return (start, box, cuts) if start + math.prod(box) <= size else None
