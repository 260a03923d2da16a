"""A layout's oddities, taken apart so that they can be removed one by one or given a new shape."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace

from harness.ir.tensors.layout import Layout, Shape


@dataclass(frozen=True, slots=True)
class Style:
    order: tuple[int, ...]  # every dim, from outermost to innermost
    step: int = 1
    gaps: tuple[int, ...] = ()  # after each dim that moves, innermost first; negative: overlap
    expanded: frozenset[int] = frozenset()
    unit_strides: tuple[tuple[int, int], ...] = ()  # a dim of size 1, and its odd stride

    @classmethod
    def of(cls, layout: Layout) -> "Style":
        moving, spans = layout.order, [n * s for n, s in layout.dims]
        pending = iter(moving)
        order = tuple(next(pending) if dim in moving else dim for dim in range(len(layout.shape)))
        inward = moving[::-1]
        gaps = tuple(layout.stride[b] - spans[a] for a, b in itertools.pairwise(inward))
        expanded = {dim for dim, s in enumerate(layout.significant_strides) if s == 0}
        step = layout.stride[inward[0]] if inward else 1
        return cls(order, step, gaps, frozenset(expanded), layout.odd_unit_strides)

    def without(self, trait: str) -> "Style":
        simpler = {
            "permuted": replace(self, order=tuple(sorted(self.order))),
            "stepped": replace(self, step=1),
            "padded": replace(self, gaps=tuple(min(gap, 0) for gap in self.gaps)),
            "overlapping": replace(self, gaps=tuple(max(gap, 0) for gap in self.gaps)),
            "expanded": replace(self, expanded=frozenset()),
            "unit-stride": replace(self, unit_strides=()),
            "non-contiguous": Style(tuple(sorted(self.order))),
        }
        return simpler[trait]

    def without_dim(self, dim: int) -> "Style":
        return replace(
            self,
            order=tuple(d - (d > dim) for d in self.order if d != dim),
            gaps=tuple(gap for gap in self.gaps if gap),
            expanded=frozenset(d - (d > dim) for d in self.expanded if d != dim),
            unit_strides=tuple((d - (d > dim), s) for d, s in self.unit_strides if d != dim),
        )

    def layout(self, shape: Shape, offset: int) -> Layout:
        stride, span, gaps = [0] * len(shape), self.step, iter(self.gaps)
        for dim in reversed(self.order):
            if shape[dim] <= 1:
                stride[dim] = span if span > self.step else 1
            elif dim not in self.expanded:
                stride[dim] = span
                span = max(span, span * shape[dim] + next(gaps, 0))
        for dim, odd in self.unit_strides:
            stride[dim] = odd if shape[dim] == 1 else stride[dim]
        return Layout(shape, tuple(stride), offset)


def without(trait: str) -> Callable[[Layout], Layout]:
    """The edit that takes one oddity away, and leaves the others."""

    def change(layout: Layout) -> Layout:
        style = Style.of(layout)
        if trait != "non-contiguous" and style.without(trait) == style:
            return layout
        return style.without(trait).layout(layout.shape, layout.offset)

    return change


def plainest(trait: str, layout: Layout) -> Layout:
    """The simplest layout of this shape that has `trait`, if the shape allows one."""
    dims = tuple(range(len(layout.shape)))
    styles = {
        "permuted": Style(dims[::-1]),
        "stepped": Style(dims, step=2),
        "padded": Style(dims, gaps=(1,)),
    }
    return styles[trait].layout(layout.shape, layout.offset)
