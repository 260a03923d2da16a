"""The reducer's edits. A trial can cost a compilation, so each pass starts with its boldest."""

import functools
import itertools
from collections.abc import Collection, Iterator
from dataclasses import replace

from harness.ir.case import Case, GeneratedCase
from harness.ir.edits import inputs, steps
from harness.ir.layouts.registry import OF_A_TENSOR
from harness.ir.programs.node import Argument, Const, Node, Size
from harness.ir.properties.property import Topic
from harness.ir.properties.registry import BY_PRODUCTS, traits_in
from harness.ir.properties.traits import TRAITS
from harness.ir.tensors.inputs import Call
from harness.ir.tensors.layout import Layout
from harness.ir.tensors.source import SPECIAL_FIRST
from harness.ir.tensors.style import Style, without
from harness.ir.weight import numbers_in
from harness.ops.op import Tag, base_label
from harness.ops.registry import spellings

Edits = Iterator[Case | None]
_SMALL = 12  # elements, which a script can list
_LONG = 8  # steps


def fewer_calls(case: Case) -> Edits:
    numbers = range(len(case.placed))
    yield from (case.keeping([at]) for at in numbers)
    # Pairs are the usual case. With many calls there are too many of them to try.
    yield from map(case.keeping, itertools.combinations(numbers if len(numbers) < 5 else (), 2))
    if len(numbers) > 3:
        yield from (case.keeping([n for n in numbers if n != at]) for at in reversed(numbers))


def earlier_results(case: GeneratedCase) -> Edits:
    """The shortest start of the program that shows the bug, with one output."""
    program = case.program
    for length, node in enumerate(program.nodes, 1):
        if node.writes or length < len(program.nodes):
            yield steps.returning(case, node.results[:1], length)
    yield from (steps.returning(case, [name]) for name in program.outputs)


def _halves(case: GeneratedCase, describe: steps.Describe) -> Edits:
    """In a long program, an input in the place of a late step makes most earlier ones dead."""
    nodes = case.program.nodes
    if len(nodes) > _LONG:
        for share in (0.9, 0.75, 0.5, 0.25):
            for node in nodes[int(len(nodes) * share) :][:2]:
                yield steps.pruned(steps.cut(case, node, describe))
        yield steps.pruned(case)


def fewer_steps(case: GeneratedCase, describe: steps.Describe) -> Edits:
    program = case.program
    yield from _halves(case, describe)
    for node in program.constructs:
        yield from (steps.unwrapped(case, node, at) for at in range(len(node.blocks)))
        yield steps.cut(case, node, describe)
    for step in program.steps if len(program.steps) > 1 else ():
        if step.results and (steps.is_read(case, step) or step.results[0] in program.outputs):
            yield from (steps.bypassed(case, step, operand) for operand in step.reads[:2])
        yield steps.cut(case, step, describe)
        if case.gradient:
            yield steps.cut(case, step, describe, requires_grad=True)
    for name in program.outputs:
        yield steps.returning(case, [other for other in program.outputs if other != name])


def plainer_inputs(case: Case) -> Edits:
    return _plainer_data(case.data) if case.data else _other_layouts(case)


def _other_layouts(case: Case) -> Edits:
    """All that opaque code allows."""
    positions = _positions(case)
    yield from _plainer_layouts(case, positions)
    changes = filter(None, (trait.without for trait in OF_A_TENSOR))
    yield from (case.with_layouts(change, at) for change in changes for at in positions)
    yield from map(case.unshared, positions)


def _positions(case: Case) -> range:
    return range(max(map(len, case.placed), default=0))


def _plainer_data(case: GeneratedCase) -> Edits:
    positions, bare = _positions(case), case
    for trait in TRAITS.values():
        bare = trait.without(bare) if trait.is_rarely_needed else bare
    yield TRAITS["not-float32"].without(bare.unshared().with_layouts(_dense))
    yield TRAITS["not-float32"].without(bare)
    yield from _plainer_layouts(case, positions)
    for name in traits_in(case):
        if (
            TRAITS[name].topic not in (Topic.CALLS, Topic.SIZE, Topic.RANK)
            and name not in BY_PRODUCTS
        ):
            yield TRAITS[name].without(case)
    if len(positions) > 2:
        yield from map(case.unshared, positions)
    first = case.calls[0]
    if all(len(call.storages) == len(first.storages) for call in case.calls):
        yield case.with_calls(lambda call: call.refitted(first.views))


def _plainer_layouts(case: Case, positions: range) -> Edits:
    yield case.unshared().with_layouts(_dense)
    yield case.with_layouts(_dense)
    yield case.with_layouts(without("non-contiguous"))
    yield from (case.with_layouts(_dense, at) for at in positions)


def _dense(layout: Layout) -> Layout:
    return Layout.dense(layout.shape)


def plainer_calls(case: GeneratedCase) -> Edits:
    """Default arguments, and the plain op for a namesake such as `torch.masked.median`."""
    for step in case.program.steps:
        optional = [key for key, _ in step.kwargs if key != "out"]
        spelling = f"torch.{step.spelling.rpartition('.')[2]}"
        if step.spelling.count(".") > 1 and spelling in spellings() and not step.external:
            for node in (step, _without_keywords(step, optional)):
                yield steps.replacing(case, step, replace(node, spelling=spelling))
        for keys in (optional, *([key] for key, _ in step.kwargs)):
            yield steps.replacing(case, step, _without_keywords(step, keys))
        if "{}" not in step.spelling and step.spelling and len(step.args) > 1:
            if isinstance(step.args[-1], Const) and Tag.VIEW not in step.op.tags:
                yield steps.replacing(case, step, replace(step, args=step.args[:-1]))
    if any(view.lazy == "neg" for view in case.calls[0].views):
        yield inputs.with_views(case, lambda v: replace(v, lazy="imag") if v.lazy == "neg" else v)


def out_of_place(case: GeneratedCase) -> Edits:
    """The last write as the op's plain form, so that a bug of all its forms has one name."""
    for step in [node for node in case.program.nodes[-1:] if node.targets]:
        plain = _without_keywords(step, ("out", "inplace")).into("plain")
        name = base_label(step.spelling)
        for spelling in filter(spellings().__contains__, (name, f"torch{name}")):
            nodes = (*case.program.nodes[:-1], replace(plain, spelling=spelling))
            yield steps.rewritten(case, nodes, plain.results)


def _without_keywords(step: Node, keys: Collection[str]) -> Node:
    return replace(step, kwargs=tuple(pair for pair in step.kwargs if pair[0] not in keys))


def smaller_numbers(case: GeneratedCase) -> Edits:
    """Sizes, strides and offsets, in the steps and in the layouts, that keep a storage large."""
    if max((size for call in case.calls for size in call.sizes), default=0) <= _SMALL:
        return
    yield inputs.trimmed(case.with_layouts(_tight))
    yield case.with_layouts(_tight)
    for number in sorted({n for n in numbers_in(case) if n > 3}, reverse=True):
        for less in dict.fromkeys((1, 2, number // 2)):
            yield inputs.with_arguments(case, functools.partial(_renumbered, number, less))
    for call in case.calls:
        for size in {storage.size for storage in call.storages if storage.size > _SMALL}:
            yield _shortened(case, size, _SMALL)
            yield _shortened(case, size, size // 2)
    for offset in {layout.offset for layout in inputs.all_layouts(case) if layout.offset > 3}:
        for less in (1, offset % 16, offset // 2):
            yield case.with_layouts(functools.partial(_moved, offset, less))


def _tight(layout: Layout) -> Layout:
    style = Style.of(layout)
    gaps = tuple(max(-1, min(gap, 1)) for gap in style.gaps)
    return replace(style, step=min(style.step, 2), gaps=gaps).layout(layout.shape, layout.offset)


def _renumbered(old: int, new: int, term: Argument) -> Argument:
    is_old = isinstance(term, Size | Const) and type(term.value) is int and term.value == old
    return (Size(new) if isinstance(term, Size) else Const(new)) if is_old else term


def _moved(old: int, new: int, layout: Layout) -> Layout:
    return replace(layout, offset=new) if layout.offset == old else layout


def _shortened(case: GeneratedCase, old: int, new: int) -> GeneratedCase:
    def change(call: Call) -> Call:
        storages = [replace(s, size=new) if s.size == old else s for s in call.storages]
        return call.refitted(call.views, storages)

    return case.with_calls(change)


def smaller_shapes(case: GeneratedCase) -> Edits:
    sizes = sorted((size for size in inputs.sizes_in(case) if size > 2), reverse=True)
    targets = [dict.fromkeys(sizes, 2), {size: 3 for size in sizes if size > 3}]
    targets += [{size: less} for size in sizes for less in (2, 4, size // 2 + 1) if less < size]
    resized = (inputs.resized(case, to, arguments=on) for to in targets for on in (False, True))
    dims = (0, *range(-inputs.rank_of(case), 0))
    dropped = (inputs.without_dim(case, dim, arguments=on) for on in (False, True) for dim in dims)
    edited = itertools.chain(itertools.islice(resized, 4), dropped, resized)
    # An edit may turn one oddity into another, and the finding would then name the wrong one.
    allowed = {*case.traits, *BY_PRODUCTS, "contiguous"}
    allowed |= {"permuted"} if "channels-last" in allowed else set()
    return (smaller for smaller in edited if allowed.issuperset(smaller.traits))


def tidier_storages(case: GeneratedCase) -> Edits:
    near = case.with_calls(_near_the_start)
    yield _ramps(inputs.trimmed(near))
    yield inputs.trimmed(near)
    yield inputs.trimmed(case)
    yield inputs.with_storages(inputs.trimmed(case), lambda s: replace(s, size=s.size + 1))
    yield _ramps(case)
    yield _ramps(case, ("mixed", "ramp", "positive", "unit", "above-one"))
    yield inputs.with_storages(case, lambda storage: replace(storage, marked=False))


def _near_the_start(call: Call) -> Call:
    """Small offsets, in the same order."""
    offsets = sorted({0, *(view.layout.offset for view in call.views)})
    moved = [replace(v.layout, offset=offsets.index(v.layout.offset)) for v in call.views]
    views = [replace(view, layout=layout) for view, layout in zip(call.views, moved, strict=True)]
    return call.refitted(views)


def special_value_first(case: GeneratedCase) -> Edits:
    """A smaller shape would cut off the NaN or the infinity that matters, unless that comes first."""
    if all(s.fill != "special" or s.size <= 4 for call in case.calls for s in call.storages):
        return
    for seed in SPECIAL_FIRST:
        yield from smaller_shapes(_reseeded(case, ("special",), seed))


def dense_with_other_values(case: GeneratedCase) -> Edits:
    """An offset or a step may matter only because it picks an unusual value from its storage."""
    fills = {storage.fill for call in case.calls for storage in call.storages} - {"mixed", "ramp"}
    dense = inputs.trimmed(case.with_layouts(_dense))
    for seed in (*SPECIAL_FIRST, 1, 2, 4) if fills else ():
        yield _reseeded(dense, fills, seed)


def _reseeded(case: GeneratedCase, fills: Collection[str], seed: int) -> GeneratedCase:
    return inputs.with_storages(case, lambda s: replace(s, seed=seed) if s.fill in fills else s)


def _ramps(case: GeneratedCase, fills: Collection[str] = ("mixed", "ramp")) -> GeneratedCase:
    firsts = itertools.count(0, 10)
    return inputs.with_storages(
        case,
        lambda s: (
            s if s.fill not in fills else replace(s, fill="ramp", seed=next(firsts), marked=False)
        ),
    )
