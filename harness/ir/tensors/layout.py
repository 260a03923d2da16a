"""Where a tensor's elements sit in its storage."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

Shape = tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Layout:
    """A shape, strides and an offset, all in elements."""

    shape: Shape
    stride: tuple[int, ...]
    offset: int = 0

    def __post_init__(self) -> None:
        if len(self.shape) != len(self.stride):
            raise ValueError(f"shape {self.shape} and stride {self.stride} differ in length")
        if min((*self.shape, *self.stride, self.offset)) < 0:
            raise ValueError(f"{self} holds a negative number")

    def __str__(self) -> str:
        return f"shape {self.shape}, stride {self.stride}, offset {self.offset}"

    @classmethod
    def dense(cls, shape: Shape, order: Sequence[int] | None = None) -> "Layout":
        """A layout without gaps, whose dims run from outermost to innermost in `order`."""
        stride, span = [0] * len(shape), 1
        for dim in reversed(range(len(shape)) if order is None else order):
            stride[dim] = span
            span *= max(shape[dim], 1)
        return cls(shape, tuple(stride))

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def extent(self) -> int:
        """The smallest storage that holds this view."""
        if not self.numel:  # an empty view addresses nothing, whatever its strides say
            return 0
        return self.offset + 1 + sum((n - 1) * s for n, s in self.dims)

    @property
    def dims(self) -> list[tuple[int, int]]:
        """The size and stride of each dim."""
        return list(zip(self.shape, self.stride, strict=True))

    @property
    def significant_strides(self) -> tuple[int | None, ...]:
        """The strides, with None for those that never move the address."""
        is_empty = 0 in self.shape
        return tuple(None if n == 1 or is_empty else s for n, s in self.dims)

    @property
    def order(self) -> tuple[int, ...]:
        """The dims that move the address, from outermost to innermost."""
        moving = [dim for dim, stride in enumerate(self.significant_strides) if stride]
        return tuple(sorted(moving, key=lambda dim: -self.stride[dim]))

    @property
    def is_contiguous(self) -> bool:
        return self.significant_strides == Layout.dense(self.shape).significant_strides

    @property
    def is_expanded(self) -> bool:
        return 0 in self.significant_strides

    @property
    def odd_unit_strides(self) -> tuple[tuple[int, int], ...]:
        """The dims of size 1, with their strides, where no dense layout would have that stride."""
        usual = {
            1,
            *(n * s for n, s in self.dims if n > 1),
            *(s for n, s in self.dims if n > 1 and s),
        }
        return tuple((dim, s) for dim, (n, s) in enumerate(self.dims) if n == 1 and s not in usual)

    @property
    def overlaps_itself(self) -> bool:
        """Whether two elements share an address, other than through a stride of 0."""
        reach = 0
        for dim in reversed(self.order):
            if self.stride[dim] <= reach:  # interleaved dims may or may not collide
                return self.footprint().bit_count() < math.prod(self.shape[d] for d in self.order)
            reach += (self.shape[dim] - 1) * self.stride[dim]
        return False

    @property
    def repeats_addresses(self) -> bool:
        """Whether two elements share an address, in whatever way."""
        return self.is_expanded or self.overlaps_itself

    def footprint(self) -> int:
        """A bit for each storage element, set where this view covers it."""
        bits = 1 if self.numel else 0
        for dim in reversed(self.order):
            size, covered = self.shape[dim], 1
            while covered < size:  # each shift doubles the part of the dim that is done
                more = min(covered, size - covered)
                bits |= bits << more * self.stride[dim]
                covered += more
        return bits << self.offset

    def in_bytes(self, itemsize: int) -> "Layout":
        """The same view of a storage of bytes, with one more dim for the bytes of an element."""
        stride = (*(s * itemsize for s in self.stride), 1)
        return Layout((*self.shape, itemsize), stride, self.offset * itemsize)


@dataclass(frozen=True, slots=True)
class Placed:
    """A tensor without its values: its type, and its place in a numbered storage."""

    dtype: str
    layout: Layout
    storage: int = 0
    storage_size: int = 0


def channels_last(rank: int) -> tuple[int, ...]:
    """The order of dims in `torch.channels_last` (rank 4) and `channels_last_3d` (rank 5)."""
    return (0, *range(2, rank), 1)
