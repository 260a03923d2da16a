"""Steps that tempt a compiler to reorder, drop or alias what it must not."""

from harness.generate.builder import Builder, Value, at_dim, listed, require, scalar, with_dim
from harness.generate.computations import choose, unary, with_scalar
from harness.generate.mutations import update
from harness.ir.dtypes import ALL, NUMERIC, REAL


def neutral(builder: Builder, x: Value) -> None:
    """A computation that changes no value, but has to give a new tensor."""
    forms = [f"{x}.clone()", f"{x} * torch.ones_like({x})", f"{x} + torch.zeros_like({x})"]
    forms += [f"{x}.to(torch.{x.dtype}, copy=True)"]
    if x.dtype in NUMERIC:
        forms += [f"{x} * 1", f"{x} + 0", f"{x} - 0", f"{x}.neg().neg()"]
    if x.rank:
        forms += [
            f"torch.cat([{x}])",
            f"{x}.repeat({listed((1,) * x.rank)})",
            f"{x}.flip(0).flip(0)",
        ]
        forms += [f"torch.nn.functional.pad({x}, (0, 0))", f"{x}.roll(0, 0)"]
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
        ends = rng.sample([f"{gap}:", f":-{gap}"], 2)
        shape = with_dim(x.shape, dim, size - gap)
        y = builder.compute(f"{x}{at_dim(dim, ends[0])}.clone()", shape, x.dtype, x, saves=False)
        if rng.random() < 0.6:
            return builder.write(f"{x}{at_dim(dim, ends[1])} = {y}", x, y)
        target = builder.view(f"{x}{at_dim(dim, ends[1])}", x, shape)
    else:
        twins = [other for other in range(x.rank) if other != dim and x.shape[other] == size]
        require(way != "transpose" or twins)
        forms = {"flip": f"flip({dim})", "roll": f"roll(1, {dim})"}
        text = forms.get(way) or f"transpose({dim}, {twins[0]}).clone()"
        y = builder.compute(f"{x}.{text}", x.shape, x.dtype, x, saves=False)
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
    forms = [f"{x}.copy_({y})", f"{x}.add_({y})", f"{x}[...] = {y}"]
    forms += [f"torch._foreach_{builder.rng.choice(('add', 'mul', 'copy'))}_([{x}], [{y}])"]
    if x.rank:
        whole = f"[{', '.join(['0:', ':'][: x.rank])}]"
        forms += [f"{x}[0:] = {y}", f"{x}[0:] += {y}", f"{x}{whole} = {y}{whole}"]
    if x.rank and 0 < x.shape[0] < 10:
        rows = f"torch.tensor({builder.rng.sample(range(x.shape[0]), x.shape[0])})"
        forms += [f"{x}[{rows}] = {y}", f"{x}.index_put_(({rows},), {y}, accumulate=True)"]
    builder.write(builder.rng.choice(forms), x, y)


def assign_by_index(builder: Builder, x: Value) -> None:
    rng, dim = builder.rng, builder.dim(x, at_least=1)
    number = scalar(rng, x.dtype)
    way = rng.choice(("mask", "indices", "row"))
    if way == "mask":
        mask = builder.operand(x.shape, "bool", not_in=x.memory)
        builder.write(f"{x}[{mask}] = {number}", x, mask)
    elif way == "indices":
        index = builder.new_input((builder.size(),), "int64", bound=x.shape[dim])
        forms = (
            f"{x}{at_dim(dim, index)} = {number}",
            f"{x}.index_fill_({dim}, {index}, {number})",
        )
        builder.write(rng.choice(forms), x, index)
    else:
        y = builder.operand(with_dim(x.shape, dim), x.dtype, not_in=x.memory)
        builder.write(
            f"{x}{at_dim(dim, rng.randrange(-1, x.shape[dim]))} {rng.choice(('=', '+='))} {y}", x, y
        )


def foreach(builder: Builder, x: Value) -> None:
    op = choose(builder, {"add": ALL, "mul": ALL, "sub": NUMERIC, "maximum": REAL}, x.dtype)
    z = builder.operand(builder.rng.choice((x.shape, builder.shape())), x.dtype, not_in=x.memory)
    others = [builder.operand(v.shape, x.dtype, not_in=v.memory) for v in (x, z)]
    arguments = f"[{x}, {z}], [{others[0]}, {others[1]}]"
    if builder.rng.random() < 0.5:
        builder.compute_several(
            f"torch._foreach_{op}({arguments})",
            [(x.shape, x.dtype), (z.shape, x.dtype)],
            x,
            z,
            *others,
        )
        return
    builder.write(f"torch._foreach_{op}_({arguments})", x, z, *others)
    builder.note_write(z, x, *others)


def combine_with_derived(builder: Builder, x: Value) -> None:
    """`x` times a function of a new input, which a backward pass may choose to recompute."""
    require(x.dtype in NUMERIC)
    with_scalar(builder, builder.new_input(x.shape, x.dtype, constant=True))
    if builder.rng.random() < 0.5:
        unary(builder, builder.values[-1])
    y = builder.values[-1]
    builder.compute(f"{x} * {y}", x.shape, x.dtype, x, y)


HAZARDS = {
    neutral: 4,
    clobber: 5,
    feed_back: 5,
    store: 3,
    assign_by_index: 2,
    foreach: 1.5,
    combine_with_derived: 1,
}
