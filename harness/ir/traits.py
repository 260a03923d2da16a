"""Names for what is odd about a case's inputs: the rows of the layout tables."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.ir.dtypes import ITEMSIZE
from harness.ir.layout import Layout, channels_last

TRAITS = {
    "contiguous": "a plain contiguous input",
    "permuted": "a permuted input",
    "channels-last": "a channels-last input",
    "stepped": "an input with a step in its innermost dim",
    "padded": "an input with gaps between its rows",
    "offset": "an input at a storage offset",
    "unaligned": "an input that is not 16-byte aligned",
    "slack": "a storage that goes on past its input",
    "expanded": "an input with a stride of 0",
    "overlapping": "an input that overlaps itself",
    "unit-stride": "an odd stride on a dim of size 1",
    "0-dim": "a 0-dim input",
    "empty": "an input with no elements",
    "shared": "inputs that share a storage",
    "relaid": "a later call with other strides",
    "moved": "a later call at another offset",
}


@dataclass(frozen=True, slots=True)
class Placed:
    """A tensor without its values: its type, and its place in a numbered storage."""

    dtype: str
    layout: Layout
    storage: int = 0
    storage_size: int = 0


def traits_of(calls: Sequence[Sequence[Placed]]) -> tuple[str, ...]:
    """The traits of a case's tensor arguments, in the order of `TRAITS`."""
    found: set[str] = set()
    for call in calls:
        for tensor in call:
            found.update(tuple(tensor_traits(tensor)) or ("contiguous",))
        if len({tensor.storage for tensor in call}) < len(call):
            found.add("shared")
        for first, later in zip(calls[0], call, strict=False):
            if first.layout.significant_strides != later.layout.significant_strides:
                found.add("relaid")
            if first.layout.offset != later.layout.offset:
                found.add("moved")
    return tuple(name for name in TRAITS if name in found)


def tensor_traits(tensor: Placed) -> Iterator[str]:
    layout = tensor.layout
    if not layout.numel:
        yield "empty"
        return
    if not layout.shape:
        yield "0-dim"
    if layout.offset:
        yield "offset"
    if layout.offset * ITEMSIZE.get(tensor.dtype, 1) % 16:
        yield "unaligned"
    if tensor.storage_size > layout.extent:
        yield "slack"
    yield from _stride_traits(layout)


def _stride_traits(layout: Layout) -> Iterator[str]:
    order, rank = layout.order, len(layout.shape)
    if list(order) != sorted(order):
        nhwc = tuple(dim for dim in channels_last(rank) if dim in order)
        yield "channels-last" if rank in (4, 5) and order == nhwc else "permuted"
    if layout.is_expanded:
        yield "expanded"
    if layout.overlaps_itself:
        yield "overlapping"
    if order and layout.stride[order[-1]] > 1:
        yield "stepped"
    spans = [n * s for n, s in layout.dims]
    if any(layout.stride[a] > spans[b] for a, b in itertools.pairwise(order)):
        yield "padded"
    if layout.odd_unit_strides:
        yield "unit-stride"
