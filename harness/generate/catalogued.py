"""Steps from the op catalogue: plain, in place, or into `out=` tensors."""

import random
from dataclasses import replace

from harness.generate import catalogue
from harness.generate.catalogue import LETTERS, Operand, Sample
from harness.generate.computations import with_scalar
from harness.generate.draft import DTYPES, Draft, Value, at_dim, require, with_dim
from harness.model.dtypes import NUMERIC
from harness.model.layout import Shape


def start_with(draft: Draft, name: str) -> None:
    """The op `name` as the heart of a new program."""
    rng = draft.rng
    samples = catalogue.samples_of(name)
    sample = rng.choice([s for s in samples if s.differentiable or not draft.backward] or samples)
    draft.backward &= bool(sample.differentiable)
    letters = sample.differentiable if draft.backward else sample.dtypes + sample.promoted
    dtypes = [dtype for dtype in DTYPES if LETTERS[dtype] in letters]
    dtype = rng.choices(dtypes, [DTYPES[dtype] for dtype in dtypes])[0]
    if sample.any_shape:
        sample = _reshaped(rng, sample, draft.shape())
    draft.tame |= not sample.any_shape
    _apply(draft, sample, dtype, [_operand(draft, operand, dtype) for operand in sample.operands])


def elementwise(draft: Draft, x: Value) -> None:
    """Any catalogued op that takes every shape and every value, on `x`."""
    for _ in range(8):
        sample = draft.rng.choice(catalogue.samples_of(draft.rng.choice(catalogue.op_names())))
        letters = sample.differentiable if draft.backward else sample.dtypes
        if sample.any_shape and sample.operands[0].fill == "mixed" and LETTERS[x.dtype] in letters:
            others = [draft.partner(x, not_in=x.memory) for _ in sample.operands[1:]]
            return _apply(draft, _reshaped(None, sample, x.shape), x.dtype, [x, *others])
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


def _operand(draft: Draft, operand: Operand, dtype: str) -> Value:
    """A new input, which may reach the op through a view or a computation inside the function."""
    rng, shape, dtype = draft.rng, operand.shape, operand.dtype or dtype
    free = not operand.values and len(draft.lines) < 2 and not operand.written
    way = (
        rng.choices(("direct", "transposed", "sliced", "computed"), (70, 12, 9, 9))[0]
        if free
        else "direct"
    )

    def new(shape: Shape) -> Value:
        return draft.new_input(
            shape,
            dtype,
            fill=operand.fill,
            values=operand.values,
            constant=operand.constant or operand.written,
        )

    if way == "transposed" and len(shape) > 1:
        a, b = rng.sample(range(len(shape)), 2)
        x = new(with_dim(with_dim(shape, a, shape[b]), b, shape[a]))
        return draft.view(f"{x}.transpose({a}, {b})", x, shape)
    if way == "sliced" and shape:
        dim, step = rng.randrange(len(shape)), rng.choice((1, 2))
        x = new(with_dim(shape, dim, 1 + shape[dim] * step))
        return draft.view(f"{x}{at_dim(dim, '1:' + ':2' * (step > 1))}", x, shape)
    x = new(shape)
    if way == "computed" and operand.fill == "mixed" and dtype in NUMERIC and dtype != "uint8":
        with_scalar(draft, x, rng.choice(("* 2", "* -1")))
        return draft.values[-1]
    return x


def _apply(draft: Draft, sample: Sample, dtype: str, operands: list[Value]) -> None:
    results = [
        (r.shape, r.dtype or dtype) for r in sample.results if LETTERS[dtype] in sample.dtypes
    ]
    x, text = operands[0], sample.call.format(*operands)
    for operand, spec in zip(operands, sample.operands, strict=True):
        operand.memory.written |= spec.written
    form = draft.rng.random()
    if results and not draft.backward and sample.in_place and form < 0.25:
        draft.write(sample.in_place.format(*operands), x, *operands[1:])
    elif results and not draft.backward and sample.out and form > 0.8:
        outs = [draft.new_input(*result) for result in results]
        listed = f"({', '.join(map(str, outs))})" if len(outs) > 1 else outs[0]
        draft.write(f"{text[:-1]}, out={listed})", outs[0], *operands)
        for out in outs:
            out.memory.written = True
            out.memory.apart += [other.memory for other in (*operands, *outs) if other is not out]
    elif sample.view and len(results) == 1:
        x.memory.may_be_copied = True
        draft.amend(
            draft.view(text, x, results[0][0], writable=not draft.backward), dtype=results[0][1]
        )
    elif sample.view or not results:
        draft.finish_with(text, *operands)
    else:
        draft.compute_several(text, results, *operands)
