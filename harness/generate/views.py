"""Steps that look at a tensor another way."""

import math

from harness.generate.draft import Draft, Value, at_dim, listed, require, with_dim
from harness.model.dtypes import COMPLEX, COMPONENT
from harness.model.layout import Layout, Shape


def transpose(draft: Draft, x: Value) -> None:
    require(x.rank >= 2)
    order = draft.rng.sample(range(x.rank), x.rank)
    if x.rank == 2:
        draft.view(f"{x}.t()", x, x.shape[::-1])
    elif draft.rng.random() < 0.5:
        draft.view(f"{x}.permute({listed(order)})", x, tuple(x.shape[dim] for dim in order))
    else:
        a, b = order[:2]
        shape = with_dim(with_dim(x.shape, a, x.shape[b]), b, x.shape[a])
        draft.view(f"{x}.transpose({a}, {draft.spell(x, b)})", x, shape)


def draw_slice(draft: Draft, size: int) -> range:
    start = draft.rng.randint(0, size // 2)
    stop = size if draft.rng.random() < 0.5 else draft.rng.randint(min(start + 1, size), size)
    return range(
        start, start if draft.rng.random() < 0.03 else stop, draft.rng.choice((1, 1, 2, 3))
    )


def spell_slice(cut: range, size: int) -> str:
    step = f":{cut.step}" if cut.step > 1 else ""
    return f"{cut.start or ''}:{'' if cut.stop == size else cut.stop}{step}"


def cut(draft: Draft, x: Value) -> None:
    dim = draft.dim(x)
    part = draw_slice(draft, x.shape[dim])
    text = f"{x}{at_dim(dim, spell_slice(part, x.shape[dim]))}"
    draft.view(text, x, with_dim(x.shape, dim, len(part)))


def select(draft: Draft, x: Value) -> None:
    dim = draft.dim(x, at_least=1)
    index = draft.rng.randrange(-1, x.shape[dim])
    draft.view(f"{x}{at_dim(dim, index)}", x, with_dim(x.shape, dim))


def unsqueeze(draft: Draft, x: Value) -> None:
    if 1 in x.shape and draft.rng.random() < 0.6:
        dim = x.shape.index(1)
        draft.view(f"{x}.squeeze({dim})", x, with_dim(x.shape, dim))
    else:
        dim = draft.rng.randint(0, x.rank)
        draft.view(f"{x}.unsqueeze({dim})", x, (*x.shape[:dim], 1, *x.shape[dim:]))


def expand(draft: Draft, x: Value) -> None:
    size = draft.rng.choice((2, 3, 4))
    shape = with_dim(x.shape, x.shape.index(1), size) if 1 in x.shape else (size, *x.shape)
    draft.view(f"{x}.expand({listed(shape)})", x, shape, writable=False)


def reshape(draft: Draft, x: Value) -> None:
    if x.rank >= 2 and draft.rng.random() < 0.6:
        first = draft.rng.randrange(x.rank - 1)
        shape = (*x.shape[:first], math.prod(x.shape[first:]))
        x.memory.may_be_copied = True
        draft.view(f"{x}.reshape({listed(shape)})", x, shape)
        return
    dim = draft.dim(x, at_least=1)
    size = x.shape[dim]
    outer = draft.rng.choice([n for n in range(1, size + 1) if size % n == 0])
    shape = with_dim(x.shape, dim, outer, size // outer)
    draft.view(f"{x}.view({listed(shape)})", x, shape)  # splitting one dim suits any strides


def diagonal(draft: Draft, x: Value) -> None:
    require(x.rank >= 2)
    offset = draft.rng.choice((0, 0, 1, -1))
    draft.view(f"{x}.diagonal({offset})", x, diagonal_shape(x.shape, offset))


def diagonal_shape(shape: Shape, offset: int) -> Shape:
    return (*shape[2:], max(0, min(shape[0] + min(offset, 0), shape[1] - max(offset, 0))))


def unfold(draft: Draft, x: Value) -> None:
    dim = draft.dim(x, at_least=2)
    window, step = draft.rng.randint(1, min(x.shape[dim], 4)), draft.rng.randint(1, 5)
    shape = (*with_dim(x.shape, dim, (x.shape[dim] - window) // step + 1), window)
    draft.view(f"{x}.unfold({dim}, {window}, {step})", x, shape, writable=step >= window)


def split(draft: Draft, x: Value) -> None:
    dim = draft.dim(x, at_least=2)
    half = (x.shape[dim] + 1) // 2
    shape = with_dim(x.shape, dim, x.shape[dim] - half)
    draft.view(f"{x}.chunk(2, {dim})[1]", x, shape, writable=not draft.backward)


def as_strided(draft: Draft, x: Value) -> None:
    """A window that stays inside the storage, though it may leave the view."""
    rng, memory = draft.rng, x.memory
    require(x.numel and not memory.has_grad and x.dtype == draft.owner(x).dtype)
    shape = tuple(rng.randint(1, 4) for _ in range(rng.randint(1, 2)))
    layout = Layout(shape, tuple(rng.randint(1, 5) for _ in shape), rng.randint(0, 3))
    require(layout.extent <= memory.numel + (8 if memory.is_input else 0))
    # Without an offset it starts where x does, which is known only for the owner of the memory.
    offset = "" if x is draft.owner(x) and rng.random() < 0.6 else f", {layout.offset}"
    text = f"{x}.as_strided({shape}, {layout.stride}{offset})"
    require(x is draft.owner(x) or not memory.may_be_copied)
    memory.reach = max(memory.reach, layout.extent)
    draft.view(text, x, shape, writable=not layout.overlaps_itself)


def complex_part(draft: Draft, x: Value) -> None:
    require(x.dtype in COMPLEX)
    part = draft.view(f"{x}.{draft.rng.choice(('real', 'imag'))}", x, x.shape)
    draft.amend(part, dtype=COMPONENT[x.dtype])


def alias(draft: Draft, x: Value) -> None:
    """A step that returns its argument, or a copy, depending on the layout."""
    choices = ["contiguous()", "contiguous()", f"view_as({x})", "detach()"]
    if x.rank in (4, 5):
        name = "channels_last" if x.rank == 4 else "channels_last_3d"
        choices.append(f"contiguous(memory_format=torch.{name})")
    choice = draft.rng.choice(choices)
    x.memory.may_be_copied |= choice.startswith("contiguous")
    draft.view(f"{x}.{choice}", x, x.shape)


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
