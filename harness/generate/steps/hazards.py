"""Steps that tempt a compiler to reorder, drop or alias what it must not."""

from harness.generate.builder import (
    Builder,
    Value,
    apply,
    assigned,
    indexed,
    require,
    scalar,
    with_dim,
    with_sizes,
)
from harness.generate.steps.computations import choose, unary, with_scalar
from harness.generate.steps.mutations import update
from harness.ir.programs.node import Torch
from harness.ir.tensors.dtypes import ALL, NUMERIC, REAL


def neutral(builder: Builder, x: Value) -> None:
    """A computation that changes no value, but has to give a new tensor."""
    forms = [
        apply(".clone", x),
        apply("{} * {}", x, apply("torch.ones_like", x)),
        apply("{} + {}", x, apply("torch.zeros_like", x)),
        apply(".to", x, Torch(x.dtype), copy=True),
    ]
    if x.dtype in NUMERIC:
        forms += [apply("{} * {}", x, 1), apply("{} + {}", x, 0), apply("{} - {}", x, 0)]
        forms += [apply(".neg", apply(".neg", x))]
    if x.rank:
        forms += [
            apply("torch.cat", [x]),
            with_sizes(".repeat", x, (1,) * x.rank),
            apply(".flip", apply(".flip", x, 0), 0),
            apply("torch.nn.functional.pad", x, (0, 0)),
            apply(".roll", x, 0, 0),
        ]
    builder.compute(builder.rng.choice(forms), x.shape, x.dtype, x, saves=False)


def clobber(builder: Builder, _: Value) -> None:
    """A write to something that an earlier step has read."""
    read = [v for v in builder.values if v.memory.was_read and v.writable and not v.memory.frozen]
    require(read)
    update(builder, builder.rng.choice(read))


def feed_back(builder: Builder, x: Value) -> None:
    """A write to `x` of its own elements from other places."""
    rng, dim = builder.rng, builder.dim(x, at_least=2)
    size, target = x.shape[dim], x
    way = rng.choice(("flip", "roll", "shift", "shift", "transpose"))
    if way == "shift":
        gap = rng.randint(1, min(2, size - 1))
        ends = rng.sample([slice(gap, None), slice(-gap)], 2)
        shape = with_dim(x.shape, dim, size - gap)
        y = builder.compute(
            apply(".clone", indexed(x, dim, ends[0])), shape, x.dtype, x, saves=False
        )
        if rng.random() < 0.6:
            return builder.write(assigned(x, dim, ends[1], y), x, y)
        target = builder.view(indexed(x, dim, ends[1]), x, shape)
    else:
        twins = [other for other in range(x.rank) if other != dim and x.shape[other] == size]
        require(way != "transpose" or twins)
        forms = {"flip": apply(".flip", x, dim), "roll": apply(".roll", x, 1, dim)}
        node = forms.get(way) or apply(".clone", apply(".transpose", x, dim, twins[0]))
        y = builder.compute(node, x.shape, x.dtype, x, saves=False)
    if rng.random() < 0.25:
        with_scalar(builder, y)
        y = builder.values[-1]
    _store(builder, target, y)


def store(builder: Builder, x: Value) -> None:
    _store(builder, x, builder.operand(x.shape, x.dtype, not_in=x.memory))


def store_then_clobber(builder: Builder, x: Value) -> None:
    store(builder, x)
    clobber(builder, x)


def _store(builder: Builder, x: Value, y: Value) -> None:
    """One of the many ways to write all of `y` to all of `x`."""
    forms = [apply(".copy_", x, y), apply(".add_", x, y), assigned(x, 0, ..., y)]
    forms += [apply(f"torch._foreach_{builder.rng.choice(('add', 'mul', 'copy'))}_", [x], [y])]
    if x.rank:
        rest = slice(0, None)
        whole = (rest, slice(None)) if x.rank > 1 else rest
        forms += [assigned(x, 0, rest, y), apply("{} += {}", indexed(x, 0, rest), y)]
        forms += [assigned(x, 0, whole, indexed(y, 0, whole))]
    if x.rank and 0 < x.shape[0] < 10:
        rows = apply("torch.tensor", builder.rng.sample(range(x.shape[0]), x.shape[0]))
        forms += [assigned(x, 0, rows, y), apply(".index_put_", x, (rows,), y, accumulate=True)]
    builder.write(builder.rng.choice(forms), x, y)


def assign_by_index(builder: Builder, x: Value) -> None:
    rng, dim = builder.rng, builder.dim(x, at_least=1)
    number = scalar(rng, x.dtype)
    way = rng.choice(("mask", "indices", "row"))
    if way == "mask":
        mask = builder.operand(x.shape, "bool", not_in=x.memory)
        builder.write(assigned(x, 0, mask, number), x, mask)
    elif way == "indices":
        index = builder.new_input((builder.size(),), "int64", bound=x.shape[dim])
        forms = (assigned(x, dim, index, number), apply(".index_fill_", x, dim, index, number))
        builder.write(rng.choice(forms), x, index)
    else:
        y = builder.operand(with_dim(x.shape, dim), x.dtype, not_in=x.memory)
        row = rng.randrange(-1, x.shape[dim])
        forms = (assigned(x, dim, row, y), apply("{} += {}", indexed(x, dim, row), y))
        builder.write(rng.choice(forms), x, y)


def foreach(builder: Builder, x: Value) -> None:
    op = choose(builder, {"add": ALL, "mul": ALL, "sub": NUMERIC, "maximum": REAL}, x.dtype)
    z = builder.operand(builder.rng.choice((x.shape, builder.shape())), x.dtype, not_in=x.memory)
    others = [builder.operand(v.shape, x.dtype, not_in=v.memory) for v in (x, z)]
    arguments = [x, z], others
    if builder.rng.random() < 0.5:
        results = [(x.shape, x.dtype), (z.shape, x.dtype)]
        builder.compute_several(apply(f"torch._foreach_{op}", *arguments), results, x, z, *others)
        return
    builder.write(apply(f"torch._foreach_{op}_", *arguments), x, z, *others)
    builder.note_write(z, x, *others)


def combine_with_derived(builder: Builder, x: Value) -> None:
    """`x` times a function of a new input, which a backward pass may choose to recompute."""
    require(x.dtype in NUMERIC)
    with_scalar(builder, builder.new_input(x.shape, x.dtype, constant=True))
    if builder.rng.random() < 0.5:
        unary(builder, builder.values[-1])
    y = builder.values[-1]
    builder.compute(apply("{} * {}", x, y), x.shape, x.dtype, x, y)


HAZARDS = {
    neutral: 4,
    clobber: 5,
    feed_back: 5,
    store: 3,
    assign_by_index: 2,
    foreach: 1.5,
    combine_with_derived: 1,
}
