"""Odd layouts for a given shape."""

import random
from dataclasses import replace

from harness.ir.layouts.offsets import OFFSETS
from harness.ir.layouts.registry import OF_A_TENSOR
from harness.ir.tensors.layout import Layout, Shape, channels_last

_MAX_STORAGE = 20_000


def odd_layout(rng: random.Random, shape: Shape, *, writable: bool) -> tuple[Layout, int]:
    """A layout for `shape`, and the size of its storage. A writable one never overlaps itself."""
    if rng.random() < 0.12:
        layout = Layout.dense(shape)
        return layout, layout.numel
    stride, size = _strides(rng, shape, writable=writable)
    layout = Layout(shape, stride)
    if size > _MAX_STORAGE or rng.random() < 0.1:
        size = layout.extent  # the last row lacks its padding
    size = max(size, layout.extent)
    for trait in OF_A_TENSOR:
        if trait.draw:
            layout, size = trait.draw(rng, layout, size)
    return layout, max(size, layout.extent)


def moved(rng: random.Random, layout: Layout) -> Layout:
    """The same strides at another offset."""
    offsets = [offset for offset in (0, *OFFSETS) if offset != layout.offset]
    return replace(layout, offset=rng.choice(offsets))


def _strides(rng: random.Random, shape: Shape, *, writable: bool) -> tuple[tuple[int, ...], int]:
    """Strides, and the size of the dense box that they are cut from.

    The traits of one box's strides depend on each other, so they are drawn together.
    """
    order = _order(rng, len(shape))
    long = [dim for dim in order if shape[dim] != 1]

    def pick(chance: float, dims: list[int]) -> int | None:
        return rng.choice(dims) if dims and rng.random() < chance else None

    stepped = pick(0.3, long[-1:] * 2 + long)
    padded = pick(0.3, long[1:])
    expanded = None if writable else pick(0.15, long)
    overlapped = None if writable else pick(0.12, long[1:])

    stride, span = [0] * len(shape), 1
    for dim in reversed(order):
        if dim == expanded:
            continue
        size = max(shape[dim], 1)
        step = rng.choice((2, 2, 3)) if dim == stepped else 1
        stride[dim] = span * step
        if dim == overlapped and size > 1:
            size = rng.randrange(1, size)  # the next dim starts before this one ends
        span *= size * step + (rng.choice((1, 2, 3, 8)) if dim == padded else 0)
    for dim in order:
        if shape[dim] == 1 and rng.random() < 0.4:
            stride[dim] = rng.choice((0, 1, 3, 7, 100))
    return tuple(stride), span


def _order(rng: random.Random, rank: int) -> list[int]:
    if rank in (4, 5) and rng.random() < 0.4:
        return list(channels_last(rank))
    order = list(range(rank))
    if rng.random() < 0.55:
        rng.shuffle(order)
    return order
