"""Makes a generated case as small and plain as it can be while it fails in the same way.

A trial can cost a compilation, so each pass starts with its boldest edit.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace

from harness.ir.case import Call, GeneratedCase
from harness.ir.layout import Layout
from harness.triage import inputs, operations, steps
from harness.triage.features import FEATURES, features_of, rank_of, restyled, sizes_in
from harness.triage.probe import Probe, Target

Edits = Iterator[GeneratedCase | None]
_UNAVOIDABLE = {"slack", "unaligned"}  # by-products of other edits, and removed last
_SETTINGS = (
    "conj",
    "neg",
    "module",
    "dynamic",
    "no-grad",
    "inference-mode",
    "special-values",
    "large-values",
)


class Shrinker:
    def __init__(self, probe: Probe, target: Target, case: GeneratedCase) -> None:
        self._probe, self._target = probe, target
        self.case = case
        self.named_ops: set[str] = set()  # those that no plain op can stand in for
        self.swapped = False

    def shrink_program(self) -> None:
        self._repeat(_fewer_calls)
        self._repeat(_earlier_results)
        self._repeat(self._fewer_steps)

    def shrink_the_rest(self) -> None:
        self._repeat(_plainer_inputs)
        self._swap_ops()
        self._repeat(_smaller_shapes)
        self._repeat(self._fewer_steps)
        self._repeat(_plainer_inputs)
        self._repeat(_tidier_storages)

    def _repeat(self, edits: Callable[[GeneratedCase], Edits]) -> None:
        while True:
            simpler = (c for c in edits(self.case) if c and _weight(c) < _weight(self.case))
            found = self._probe.first_showing(_distinct(simpler), self._target)
            if found is None:
                return
            self.case = found

    def _fewer_steps(self, case: GeneratedCase) -> Edits:
        outputs = case.program.outputs
        describe = functools.partial(self._probe.describe, backend=self._target.backend)
        for at, step in enumerate(case.program.steps):
            if len(case.program.lines) == 1:
                break
            if step.results and (steps.is_read_later(case, at) or step.results[0] in outputs):
                yield from (steps.bypassed(case, at, operand) for operand in step.reads[:2])
            yield steps.cut(case, at, describe)
            if case.gradient:
                yield steps.cut(case, at, describe, requires_grad=True)
        for name in outputs:
            yield steps.returning(case, [other for other in outputs if other != name])

    def _swap_ops(self) -> None:
        for at in range(len(self.case.program.lines)):
            step = self.case.program.steps[at]
            pairs = [
                [steps.replacing(self.case, at, line) for line in pair]
                for pair in operations.stand_ins(step)
            ]
            self._probe.foresee(itertools.chain(*pairs), self._target)
            for trials in pairs:
                if all(self._probe.shows(trial, self._target) for trial in trials):
                    self.case, self.swapped = trials[0], True
                    break
            else:
                self.named_ops.add(operations.family(step))


def _distinct(cases: Iterator[GeneratedCase]) -> Iterator[GeneratedCase]:
    seen = set()
    for case in cases:
        if case not in seen:
            seen.add(case)
            yield case


def _weight(case: GeneratedCase) -> tuple[int, ...]:
    """Every accepted edit lowers this, so shrinking ends."""
    layouts = inputs.all_layouts(case)
    storages = [storage for call in case.calls for storage in call.storages]
    return (
        len(case.calls),
        len(case.program.lines),
        len(case.program.outputs),
        len(case.program.inputs),
        sum(FEATURES[name].topic not in ("layout", "size", "rank") for name in features_of(case)),
        -len(storages),
        sum(layout.numel == 0 for layout in layouts) + sum(not layout.shape for layout in layouts),
        sum(sum(layout.shape) + len(layout.shape) for layout in layouts),
        len(set(case.traits) - _UNAVOIDABLE - {"contiguous"}),
        sum(layout != Layout.dense(layout.shape) for layout in layouts),
        "unaligned" in case.traits,
        sum(layout.offset for layout in layouts) + sum(storage.size for storage in storages),
        sum(storage.marked + (storage.fill != "ramp") for storage in storages),
    )


def _fewer_calls(case: GeneratedCase) -> Edits:
    yield from inputs.single_calls(case)
    yield from (replace(case, calls=pair) for pair in itertools.combinations(case.calls, 2))


def _earlier_results(case: GeneratedCase) -> Edits:
    """The shortest start of the program that shows the bug, with one output."""
    program = case.program
    for length, step in enumerate(program.steps, 1):
        if step.writes or length < len(program.lines):
            yield steps.returning(case, step.results[:1], length)
    yield from (steps.returning(case, [name]) for name in program.outputs)


def _plainer_inputs(case: GeneratedCase) -> Edits:
    def dense(layout: Layout) -> Layout:
        return Layout.dense(layout.shape)

    positions = range(len(case.program.inputs))
    apart = inputs.with_layouts(inputs.unshared(case), dense)
    bare = functools.reduce(lambda c, name: FEATURES[name].remove(c), _SETTINGS, case)
    yield FEATURES["not-float32"].remove(inputs.with_layouts(inputs.unshared(bare), dense))
    yield FEATURES["not-float32"].remove(bare)
    yield apart
    yield inputs.with_layouts(case, dense)
    yield restyled("non-contiguous")(case)
    yield from (inputs.with_layouts(case, dense, at) for at in positions)
    for name in features_of(case):
        if FEATURES[name].topic not in ("calls", "size", "rank") and name not in _UNAVOIDABLE:
            yield FEATURES[name].remove(case)
    if len(positions) > 2:
        yield from (inputs.unshared(case, at) for at in positions)
    if len(case.calls) > 1:
        yield inputs.with_calls(
            case,
            lambda call: (
                inputs.fitted(call.storages, case.calls[0].views)
                if len(call.storages) == len(case.calls[0].storages)
                else call
            ),
        )


def _smaller_shapes(case: GeneratedCase) -> Edits:
    sizes = sorted((size for size in sizes_in(case) if size > 2), reverse=True)
    targets = [dict.fromkeys(sizes, 2), {size: 3 for size in sizes if size > 3}]
    targets += [{size: less} for size in sizes for less in (2, 4, size // 2 + 1) if less < size]
    resized = (inputs.resized(case, to, literals=on) for to in targets for on in (False, True))
    dropped = (inputs.without_dim(case, dim) for dim in (0, *range(-rank_of(case), 0)))
    edited = itertools.chain(itertools.islice(resized, 4), dropped, resized)
    # An edit may turn one oddity into another, and the finding would then name the wrong one.
    allowed = {*case.traits, *_UNAVOIDABLE, "contiguous"}
    allowed |= {"permuted"} if "channels-last" in allowed else set()
    return (smaller for smaller in edited if allowed.issuperset(smaller.traits))


def _tidier_storages(case: GeneratedCase) -> Edits:
    near = inputs.with_calls(case, _near_the_start)
    yield _ramps(inputs.trimmed(near))
    yield inputs.trimmed(near)
    yield inputs.trimmed(case)
    yield inputs.with_storages(inputs.trimmed(case), lambda s: replace(s, size=s.size + 1))
    yield _ramps(case)
    yield inputs.with_storages(case, lambda storage: replace(storage, marked=False))


def _near_the_start(call: Call) -> Call:
    """Small offsets, in the same order."""
    offsets = sorted({0, *(view.layout.offset for view in call.views)})
    moved = [replace(v.layout, offset=offsets.index(v.layout.offset)) for v in call.views]
    views = [replace(view, layout=layout) for view, layout in zip(call.views, moved, strict=True)]
    return inputs.fitted(call.storages, views)


def _ramps(case: GeneratedCase) -> GeneratedCase:
    firsts = itertools.count(0, 10)
    return inputs.with_storages(
        case,
        lambda s: (
            s
            if s.fill not in ("mixed", "ramp")
            else replace(s, fill="ramp", seed=next(firsts), marked=False)
        ),
    )
