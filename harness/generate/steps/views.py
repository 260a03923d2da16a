"""Steps that look at a tensor another way."""

import math

from harness.generate.builder import (
    Builder,
    Value,
    apply,
    indexed,
    require,
    with_dim,
    with_sizes,
)
from harness.ir.programs.node import Torch
from harness.ir.tensors.dtypes import COMPLEX, COMPONENT
from harness.ir.tensors.layout import Layout, Shape
from harness.ops.spellings import GETITEM


def transpose(builder: Builder, x: Value) -> None:
    require(x.rank >= 2)
    order = builder.rng.sample(range(x.rank), x.rank)
    if x.rank == 2:
        builder.view(apply(".t", x), x, x.shape[::-1])
    elif builder.rng.random() < 0.5:
        builder.view(apply(".permute", x, *order), x, tuple(x.shape[dim] for dim in order))
    else:
        a, b = order[:2]
        shape = with_dim(with_dim(x.shape, a, x.shape[b]), b, x.shape[a])
        builder.view(apply(".transpose", x, a, builder.spell(x, b)), x, shape)


def draw_slice(builder: Builder, size: int) -> range:
    start = builder.rng.randint(0, size // 2)
    stop = size if builder.rng.random() < 0.5 else builder.rng.randint(min(start + 1, size), size)
    return range(
        start, start if builder.rng.random() < 0.03 else stop, builder.rng.choice((1, 1, 2, 3))
    )


def as_slice(cut: range, size: int) -> slice:
    """Without the bounds and the step that go without saying."""
    stop = None if cut.stop == size else cut.stop
    return slice(cut.start or None, stop, cut.step if cut.step > 1 else None)


def cut(builder: Builder, x: Value) -> None:
    dim = builder.dim(x)
    part = draw_slice(builder, x.shape[dim])
    node = indexed(x, dim, as_slice(part, x.shape[dim]))
    builder.view(node, x, with_dim(x.shape, dim, len(part)))


def select(builder: Builder, x: Value) -> None:
    dim = builder.dim(x, at_least=1)
    index = builder.rng.randrange(-1, x.shape[dim])
    builder.view(indexed(x, dim, index), x, with_dim(x.shape, dim))


def unsqueeze(builder: Builder, x: Value) -> None:
    if 1 in x.shape and builder.rng.random() < 0.6:
        dim = x.shape.index(1)
        builder.view(apply(".squeeze", x, dim), x, with_dim(x.shape, dim))
    else:
        dim = builder.rng.randint(0, x.rank)
        builder.view(apply(".unsqueeze", x, dim), x, (*x.shape[:dim], 1, *x.shape[dim:]))


def expand(builder: Builder, x: Value) -> None:
    size = builder.rng.choice((2, 3, 4))
    shape = with_dim(x.shape, x.shape.index(1), size) if 1 in x.shape else (size, *x.shape)
    builder.view(with_sizes(".expand", x, shape), x, shape, writable=False)


def reshape(builder: Builder, x: Value) -> None:
    if x.rank >= 2 and builder.rng.random() < 0.6:
        first = builder.rng.randrange(x.rank - 1)
        shape = (*x.shape[:first], math.prod(x.shape[first:]))
        x.memory.may_be_copied = True
        builder.view(with_sizes(".reshape", x, shape), x, shape)
        return
    dim = builder.dim(x, at_least=1)
    size = x.shape[dim]
    outer = builder.rng.choice([n for n in range(1, size + 1) if size % n == 0])
    shape = with_dim(x.shape, dim, outer, size // outer)
    builder.view(with_sizes(".view", x, shape), x, shape)  # splitting one dim suits any strides


def diagonal(builder: Builder, x: Value) -> None:
    require(x.rank >= 2)
    offset = builder.rng.choice((0, 0, 1, -1))
    builder.view(apply(".diagonal", x, offset), x, diagonal_shape(x.shape, offset))


def diagonal_shape(shape: Shape, offset: int) -> Shape:
    return (*shape[2:], max(0, min(shape[0] + min(offset, 0), shape[1] - max(offset, 0))))


def unfold(builder: Builder, x: Value) -> None:
    dim = builder.dim(x, at_least=2)
    window, step = builder.rng.randint(1, min(x.shape[dim], 4)), builder.rng.randint(1, 5)
    shape = (*with_dim(x.shape, dim, (x.shape[dim] - window) // step + 1), window)
    builder.view(apply(".unfold", x, dim, window, step), x, shape, writable=step >= window)


def split(builder: Builder, x: Value) -> None:
    dim = builder.dim(x, at_least=2)
    half = (x.shape[dim] + 1) // 2
    shape = with_dim(x.shape, dim, x.shape[dim] - half)
    builder.view(
        apply(GETITEM, apply(".chunk", x, 2, dim), 1), x, shape, writable=not builder.backward
    )


def as_strided(builder: Builder, x: Value) -> None:
    """A window that stays inside the storage, though it may leave the view."""
    rng, memory = builder.rng, x.memory
    require(x.numel and not memory.has_grad and x.dtype == builder.owner(x).dtype)
    shape = tuple(rng.randint(1, 4) for _ in range(rng.randint(1, 2)))
    layout = Layout(shape, tuple(rng.randint(1, 5) for _ in shape), rng.randint(0, 3))
    require(layout.extent <= memory.numel + (8 if memory.is_input else 0))
    # Without an offset it starts where x does, which is known only for the owner of the memory.
    offset = () if x is builder.owner(x) and rng.random() < 0.6 else (layout.offset,)
    node = apply(".as_strided", x, shape, layout.stride, *offset)
    require(x is builder.owner(x) or not memory.may_be_copied)
    memory.reach = max(memory.reach, layout.extent)
    builder.view(node, x, shape, writable=not layout.overlaps_itself)


def complex_part(builder: Builder, x: Value) -> None:
    require(x.dtype in COMPLEX)
    part = builder.view(apply(builder.rng.choice(("{}.real", "{}.imag")), x), x, x.shape)
    builder.amend(part, dtype=COMPONENT[x.dtype])


def alias(builder: Builder, x: Value) -> None:
    """A step that returns its argument, or a copy, depending on the layout."""
    choices = [*[apply(".contiguous", x)] * 2, apply(".view_as", x, x), apply(".detach", x)]
    if x.rank in (4, 5):
        name = "channels_last" if x.rank == 4 else "channels_last_3d"
        choices.append(apply(".contiguous", x, memory_format=Torch(name)))
    choice = builder.rng.choice(choices)
    x.memory.may_be_copied |= choice.spelling == ".contiguous"
    builder.view(choice, x, x.shape)


VIEWS = {
    transpose: 5,
    cut: 6,
    select: 3,
    unsqueeze: 2,
    expand: 2,
    reshape: 4,
    diagonal: 1.5,
    unfold: 2,
    split: 1,
    as_strided: 2,
    complex_part: 6,
    alias: 2,
}
