"""Steps from the op catalogue: plain, in place, or into `out=` tensors."""

import random
from collections.abc import Sequence
from dataclasses import replace

from harness.generate.builder import (
    DTYPES,
    Builder,
    Value,
    apply,
    indexed,
    require,
    with_dim,
)
from harness.generate.steps.computations import with_scalar
from harness.ir.programs.node import Node, Var, typed
from harness.ir.programs.parser import parse_step
from harness.ir.tensors.dtypes import NUMERIC
from harness.ir.tensors.layout import Shape
from harness.ops import registry
from harness.ops.samples import LETTERS, Operand, Sample


def start_with(builder: Builder, name: str, *, out: bool = False, varied: bool = False) -> None:
    """The op `name` as the heart of a new program."""
    rng = builder.rng
    given = registry.varied_samples_of(name) if varied else registry.samples_of(name)
    samples = [sample for sample in given if sample.out or not out]
    sample = rng.choice([s for s in samples if s.differentiable or not builder.backward] or samples)
    builder.backward &= bool(sample.differentiable)
    letters = sample.differentiable if builder.backward else sample.dtypes + sample.promoted
    if out or builder.filter.narrows("dtype"):  # the types of the results must be known
        letters = "".join(letter for letter in letters if letter in sample.dtypes)
    dtype = builder.dtype([dtype for dtype in DTYPES if LETTERS[dtype] in letters])
    if sample.any_shape:
        sample = _reshaped(rng, sample, builder.shape())
    builder.tame |= not sample.any_shape
    _apply(
        builder,
        sample,
        dtype,
        [new_operand(builder, operand, dtype) for operand in sample.operands],
        out=out,
    )


def elementwise(builder: Builder, x: Value) -> None:
    """Any catalogued op that takes every shape and every value, on `x`."""
    for _ in range(8):
        sample = builder.rng.choice(registry.samples_of(builder.rng.choice(registry.catalogue())))
        letters = sample.differentiable if builder.backward else sample.dtypes
        if sample.any_shape and sample.operands[0].fill == "mixed" and LETTERS[x.dtype] in letters:
            others = [builder.partner(x, not_in=x.memory) for _ in sample.operands[1:]]
            return _apply(builder, _reshaped(None, sample, x.shape), x.dtype, [x, *others])
    require(False)


def _reshaped(rng: random.Random | None, sample: Sample, shape: Shape) -> Sample:
    def broadcastable(at: int) -> Shape:
        if rng is None or not at or rng.random() < 0.75:
            return shape
        return tuple(1 if rng.random() < 0.3 else n for n in shape[rng.randint(0, len(shape)) :])

    operands = tuple(replace(o, shape=broadcastable(at)) for at, o in enumerate(sample.operands))
    return replace(
        sample, operands=operands, results=tuple(replace(r, shape=shape) for r in sample.results)
    )


def new_operand(builder: Builder, operand: Operand, dtype: str) -> Value:
    """A new input, which may reach the op through a view or a computation inside the function."""
    rng, shape, dtype = builder.rng, operand.shape, operand.dtype or dtype
    free = not operand.values and len(builder.nodes) < 2 and not operand.written
    way = (
        rng.choices(("direct", "transposed", "sliced", "computed"), (70, 12, 9, 9))[0]
        if free
        else "direct"
    )

    def new(shape: Shape) -> Value:
        return builder.new_input(
            shape,
            dtype,
            fill=operand.fill,
            values=operand.values,
            constant=operand.constant or operand.written,
        )

    if way == "transposed" and len(shape) > 1:
        a, b = rng.sample(range(len(shape)), 2)
        x = new(with_dim(with_dim(shape, a, shape[b]), b, shape[a]))
        return builder.view(apply(".transpose", x, a, b), x, shape)
    if way == "sliced" and shape:
        dim, step = rng.randrange(len(shape)), rng.choice((1, 2))
        x = new(with_dim(shape, dim, 1 + shape[dim] * step))
        return builder.view(indexed(x, dim, slice(1, None, step if step > 1 else None)), x, shape)
    x = new(shape)
    if way == "computed" and operand.fill == "mixed" and dtype in NUMERIC and dtype != "uint8":
        with_scalar(builder, x, rng.choice((2, -1)))
        return builder.values[-1]
    return x


def node_of(template: str, operands: Sequence[Value]) -> Node:
    """A sample's call on these operands."""
    slots = [f"x{at}" for at in range(len(operands))]
    names = {slot: operand.name for slot, operand in zip(slots, operands, strict=True)}
    return parse_step(template.format(*slots)).renamed(names)


def _apply(
    builder: Builder, sample: Sample, dtype: str, operands: list[Value], *, out: bool = False
) -> None:
    results = [
        (r.shape, r.dtype or dtype) for r in sample.results if LETTERS[dtype] in sample.dtypes
    ]
    x, node = operands[0], node_of(sample.call, operands)
    for operand, spec in zip(operands, sample.operands, strict=True):
        operand.memory.written |= spec.written
    builder.catalogued.add(node.spelling)
    form = 1 if out else builder.rng.random()
    if results and not builder.backward and sample.in_place and form < 0.25:
        builder.write(node_of(sample.in_place, operands), x, *operands[1:])
        builder.catalogued.add(builder.nodes[-1].spelling)
    elif results and not builder.backward and sample.out and form > 0.8:
        outs = [builder.new_input(*result) for result in results]
        names = tuple(Var(target.name) for target in outs)
        keyword = ("out", typed(names if len(names) > 1 else names[0]))
        builder.write(replace(node, kwargs=(*node.kwargs, keyword)), outs[0], *operands)
        for target in outs:
            target.memory.written = True
            target.memory.apart += [y.memory for y in (*operands, *outs) if y is not target]
    elif sample.view and len(results) == 1:
        x.memory.may_be_copied = True
        builder.amend(
            builder.view(node, x, results[0][0], writable=not builder.backward), dtype=results[0][1]
        )
    elif sample.view or not results:
        builder.finish_with(node, *operands)
    else:
        builder.compute_several(node, results, *operands)
