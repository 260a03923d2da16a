"""Programs around a user's op. The other steps are plain, so that what fails is the op."""

import functools
import random
from collections.abc import Sequence
from dataclasses import replace

from harness.generate.builder import DTYPES, Builder
from harness.generate.profiles import Profile
from harness.generate.steps import computations, mutations, views
from harness.generate.steps.catalogued import new_operand
from harness.generate.swarm import Swarm
from harness.ir.case import GeneratedCase
from harness.ir.edits.inputs import with_views
from harness.ir.programs.node_data import node_from_data
from harness.ir.tensors.layout import Layout
from harness.ops.samples import LETTERS, CustomSample

_AROUND = Profile(
    0,
    (
        (30, {views.transpose: 1, views.cut: 1}),
        (35, {computations.with_scalar: 2, computations.binary: 1}),
        (35, {mutations.update: 2, mutations.combine: 1}),
    ),
    (55, 25, 15, 5),
    sharing=0.3,
    backward=0.3,
    most_steps=8,
    most_inputs=20,
    module=0.04,
)
_FEATURES = (
    *("helper", "closure", "loop", "if", "list", "graph-break", "checkpoint"),
    *("same-tensor", "same-tensor", "sharing-change"),
)


def opening(rng: random.Random, samples: Sequence[CustomSample]) -> tuple[Profile, str, Swarm]:
    """The first of `samples` is the one that the user gave, with generated values."""
    chosen = samples[0] if rng.random() < 0.25 else rng.choice(samples)
    feature = rng.choice(_FEATURES)
    features = [feature] if rng.random() < 0.25 else []
    profile = replace(_AROUND, opening=functools.partial(_start, chosen), needs_opening=True)
    return profile, "", Swarm.of(features)


def _start(custom: CustomSample, builder: Builder) -> None:
    sample, rng = custom.sample, builder.rng
    builder.tame, builder.most_elements = True, 10**6
    builder.backward &= bool(sample.differentiable)
    letters = sample.differentiable if builder.backward else sample.dtypes + sample.promoted
    dtypes = [dtype for dtype in DTYPES if LETTERS[dtype] in letters]
    dtype = custom.dtype if custom.dtype in dtypes and rng.random() < 0.3 else builder.dtype(dtypes)
    operands = [new_operand(builder, operand, dtype) for operand in sample.operands]
    builder.values = [value for value in builder.values if not value.memory.values]
    node = node_from_data(custom.step).renamed({f"x{at}": x.name for at, x in enumerate(operands)})
    builder.catalogued.add(node.spelling)
    for x, operand in zip(operands, sample.operands, strict=True):
        if operand.written:
            builder.note_write(x, *(other for other in operands if other is not x))
    results = [(result.shape, result.dtype or dtype) for result in sample.results]
    for x in operands if custom.has_parameters else ():  # autograd may have saved them
        x.memory.frozen = True
    if custom.returns_nothing:
        builder.nodes.append(node)
    elif (
        results
        and not custom.has_parameters
        and LETTERS[dtype] in sample.dtypes
        and all(len(s) <= 6 for s, _ in results)
    ):
        builder.compute_several(node, results, *operands)
    else:
        builder.finish_with(node, *operands)


def finished(rng: random.Random, case: GeneratedCase) -> GeneratedCase:
    """Often with one odd operand alone, which an op that rejects the others may let through."""
    case = with_views(case, lambda view: replace(view, lazy=""))
    case = replace(case, dynamic=case.dynamic or rng.random() < 0.1, recompile=False)
    positions = range(len(case.program.inputs))
    if "shared" not in case.traits and rng.random() < 0.4:
        odd = rng.randrange(len(positions) + 1)
        for at in (at for at in positions if at != odd):
            case = case.with_layouts(_contiguous, at)
    return case


def _contiguous(layout: Layout) -> Layout:
    return replace(Layout.dense(layout.shape), offset=layout.offset)
