"""Every layout by name: the rows of the layout tables."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness.discovery import declared_in
from harness.ir.layouts.trait import LayoutTrait
from harness.ir.tensors.dtypes import ITEMSIZE
from harness.ir.tensors.layout import Placed

OF_A_TENSOR: tuple[LayoutTrait, ...] = tuple(
    trait
    for traits in declared_in(__package__, "TRAITS", ("gaps", "offsets", "degenerate"))
    for trait in traits
)
LAYOUTS = {
    "contiguous": "a plain contiguous input",
    **{trait.name: trait.phrase for trait in OF_A_TENSOR},
    "empty": "an input with no elements",
    "shared": "inputs that share a storage",
    "relaid": "a later call with other strides",
    "moved": "a later call at another offset",
}


def layouts_in(calls: Sequence[Sequence[Placed]]) -> tuple[str, ...]:
    """What is odd about a case's tensor arguments, in the order of `LAYOUTS`."""
    found: set[str] = set()
    for call in calls:
        for tensor in _without_neighbours(call):
            names = (trait.name for trait in OF_A_TENSOR if trait.is_in(tensor))
            found.update((tuple(names) or ["contiguous"]) if tensor.layout.numel else ["empty"])
        if len({tensor.storage for tensor in call}) < len(call):
            found.add("shared")
        for first, later in zip(calls[0], call, strict=False):
            if first.layout.significant_strides != later.layout.significant_strides:
                found.add("relaid")
            if first.layout.offset != later.layout.offset:
                found.add("moved")
    return tuple(name for name in LAYOUTS if name in found)


def _without_neighbours(call: Sequence[Placed]) -> Iterator[Placed]:
    """What another input takes up of a storage is no slack."""

    def end(tensor: Placed) -> int:
        return tensor.layout.extent * ITEMSIZE.get(tensor.dtype, 1)

    for tensor in call:
        is_last = all(
            end(other) <= end(tensor) for other in call if other.storage == tensor.storage
        )
        yield tensor if is_last else replace(tensor, storage_size=tensor.layout.extent)
