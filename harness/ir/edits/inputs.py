"""Edits to a generated case's inputs. Each returns a case that is valid data."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from harness.ir.case import AnyCase, GeneratedCase
from harness.ir.programs.node import Argument, Dim, Items, Node, Size, Symbol
from harness.ir.tensors.dtypes import COMPLEX
from harness.ir.tensors.inputs import Call, Storage, View
from harness.ir.tensors.layout import Layout
from harness.ir.tensors.style import Style


def with_views(case: GeneratedCase, change: Callable[[View], View]) -> GeneratedCase:
    return case.with_calls(lambda call: call.refitted([*map(change, call.views)]))


def with_storages(case: GeneratedCase, change: Callable[[Storage], Storage]) -> GeneratedCase:
    return case.with_calls(lambda call: replace(call, storages=tuple(map(change, call.storages))))


def with_arguments(case: GeneratedCase, change: Callable[[Argument], Argument]) -> GeneratedCase:
    """`change` applied to each step, and to every part of its arguments."""
    old = case.program
    # As the argument of a node, a step is passed to `change` too.
    nodes = Node("", old.nodes).mapped(change).args
    steps = tuple(node for node in nodes if isinstance(node, Node))
    return (
        case
        if steps == old.nodes
        else replace(case, program=replace(old, nodes=steps, as_read=None))
    )


def trimmed(case: GeneratedCase) -> GeneratedCase:
    return case.with_calls(lambda call: call.refitted(call.views, trim=True))


def single_calls(case: AnyCase) -> list[AnyCase]:
    return [case.keeping([at]) for at in range(len(case.placed))]


def retyped(case: GeneratedCase, dtypes: Collection[str], to: str) -> GeneratedCase:
    """Indices keep their type."""
    if to not in COMPLEX:
        case = case.with_calls(lambda call: _unconjugated(call, dtypes))
    return with_storages(
        case, lambda s: replace(s, dtype=to) if s.dtype in dtypes and not s.holds_indices else s
    )


def _unconjugated(call: Call, dtypes: Collection[str]) -> Call:
    views = (
        replace(v, lazy="") if v.lazy == "conj" and call.storages[v.storage].dtype in dtypes else v
        for v in call.views
    )
    return replace(call, views=tuple(views))


def resized(case: GeneratedCase, sizes: Mapping[int, int], *, arguments: bool) -> GeneratedCase:
    """Every dim of one of `sizes` changed, and with `arguments` those sizes in the steps too."""

    def scaled(term: Argument) -> Argument:
        if not isinstance(term, Size):
            return term
        number, sign = abs(term.value), -1 if term.value < 0 else 1
        if number in sizes:
            return Size(sign * sizes[number])
        for old in sorted(sizes, reverse=True):  # a product of sizes, as in a reshape
            if old > 1 and number > old and not number % old:
                number = number // old * sizes[old]
        return Size(sign * number)

    def relaid(layout: Layout) -> Layout:
        shape = tuple(sizes.get(size, size) for size in layout.shape)
        return layout if shape == layout.shape else Style.of(layout).layout(shape, layout.offset)

    case = with_storages(
        case, lambda s: replace(s, bound=sizes.get(s.bound, s.bound) if s.bound else 0)
    )
    return (with_arguments(case, scaled) if arguments else case).with_layouts(relaid)


def without_dim(case: GeneratedCase, dim: int, *, arguments: bool = False) -> GeneratedCase:
    """Drops `dim`, counted from the end if negative, from the inputs that have another.

    With `arguments`, the steps' dims are renumbered to follow.
    """

    def dropped(layout: Layout) -> Layout:
        rank = len(layout.shape)
        if rank < 2 or not -rank <= dim < rank:
            return layout
        at = dim % rank
        shape = layout.shape[:at] + layout.shape[at + 1 :]
        return Style.of(layout).without_dim(at).layout(shape, layout.offset)

    rank = max(rank_of(case), 1)
    gone = dim % rank

    def others(terms: tuple[Argument, ...]) -> tuple[Argument, ...]:
        """Of a list of dims, as `permute` takes."""
        several = sum(isinstance(term, Dim) for term in terms) >= rank
        return tuple(t for t in terms if not (several and t in (Dim(gone), Dim(gone - rank))))

    def shortened(term: Argument) -> Argument:
        if isinstance(term, Items):
            return replace(term, items=others(term.items))
        return replace(term, args=others(term.args)) if isinstance(term, Node) else term

    def shifted(value: int) -> int:
        return value - (value > gone) if value >= 0 else value + (value < gone - rank)

    def renumbered(term: Argument) -> Argument:
        if isinstance(term, Symbol):
            return Symbol(term.of, shifted(term.dim))
        return Dim(shifted(term.value)) if isinstance(term, Dim) else term

    if arguments and rank > 1:
        case = with_arguments(with_arguments(case, shortened), renumbered)
    return case.with_layouts(dropped)


def specialised(case: GeneratedCase) -> GeneratedCase:
    """A number in the place of each symbol of an input: the one that the first call binds."""
    shapes = {
        name: view.layout.shape
        for name, view in zip(case.program.inputs, case.calls[0].views, strict=True)
    }

    def bound(term: Argument) -> Argument:
        if isinstance(term, Symbol) and term.of in shapes:
            if -len(shapes[term.of]) <= term.dim < len(shapes[term.of]):
                return Size(shapes[term.of][term.dim])
        return term

    return with_arguments(case, bound)


def all_layouts(case: GeneratedCase) -> list[Layout]:
    return [view.layout for call in case.calls for view in call.views]


def sizes_in(case: GeneratedCase) -> set[int]:
    return {size for layout in all_layouts(case) for size in layout.shape}


def rank_of(case: GeneratedCase) -> int:
    return max((len(layout.shape) for layout in all_layouts(case)), default=0)
