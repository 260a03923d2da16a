"""Dims in another order, and gaps between elements or rows."""

import itertools

from harness.ir.layouts.trait import LayoutTrait
from harness.ir.tensors.layout import Placed, channels_last
from harness.ir.tensors.style import without


def _is_reordered(tensor: Placed) -> bool:
    return list(tensor.layout.order) != sorted(tensor.layout.order)


def _is_channels_last(tensor: Placed) -> bool:
    order, rank = tensor.layout.order, len(tensor.layout.shape)
    nhwc = tuple(dim for dim in channels_last(rank) if dim in order)
    return _is_reordered(tensor) and rank in (4, 5) and order == nhwc


def _is_permuted(tensor: Placed) -> bool:
    return _is_reordered(tensor) and not _is_channels_last(tensor)


def _is_stepped(tensor: Placed) -> bool:
    layout = tensor.layout
    return bool(layout.order) and layout.stride[layout.order[-1]] > 1


def _is_padded(tensor: Placed) -> bool:
    layout = tensor.layout
    spans = [n * s for n, s in layout.dims]
    return any(layout.stride[a] > spans[b] for a, b in itertools.pairwise(layout.order))


TRAITS = tuple(
    LayoutTrait(name, phrase, is_in, without(part), of_strides=True)
    for name, phrase, is_in, part in (
        ("permuted", "a permuted input", _is_permuted, "permuted"),
        ("channels-last", "a channels-last input", _is_channels_last, "permuted"),
        ("stepped", "an input with a step in its innermost dim", _is_stepped, "stepped"),
        ("padded", "an input with gaps between its rows", _is_padded, "padded"),
    )
)
