"""Steps that write to a tensor in place."""

from harness.generate.builder import Builder, Value, at_dim, scalar, with_dim
from harness.generate.computations import UNARY, choose, draw_scatter
from harness.generate.views import draw_slice, spell_slice
from harness.ir.dtypes import ALL, NUMERIC

_BINARY = {"add_": ALL, "sub_": NUMERIC, "mul_": ALL, "copy_": ALL}


def update(builder: Builder, x: Value) -> None:
    number = scalar(builder.rng, x.dtype)
    forms = [f"add_({number})", f"mul_({number})", f"fill_({number})"] * 2 + ["zero_()"]
    forms += [f"{choose(builder, UNARY, x.dtype)}_()"] * 3
    builder.write(f"{x}.{builder.rng.choice(forms)}", x)


def combine(builder: Builder, x: Value) -> None:
    y = builder.partner(x, not_in=x.memory)
    builder.write(f"{x}.{choose(builder, _BINARY, x.dtype)}({y})", x, y)


def masked_fill(builder: Builder, x: Value) -> None:
    mask = builder.partner(x, "bool", not_in=x.memory)
    builder.write(f"{x}.masked_fill_({mask}, {scalar(builder.rng, x.dtype)})", x, mask)


def assign(builder: Builder, x: Value) -> None:
    dim = builder.dim(x)
    part = draw_slice(builder, x.shape[dim])
    target = f"{x}{at_dim(dim, spell_slice(part, x.shape[dim]))}"
    if builder.rng.random() < 0.25:
        builder.write(f"{target} = {scalar(builder.rng, x.dtype)}", x)
        return
    y = builder.operand(with_dim(x.shape, dim, len(part)), x.dtype, not_in=x.memory)
    builder.write(f"{target} = {y}", x, y)


def scatter_(builder: Builder, x: Value) -> None:
    op, arguments, operands = draw_scatter(builder, x)
    builder.write(f"{x}.{op}_({arguments})", x, *operands)


MUTATIONS = {update: 6, combine: 5, masked_fill: 1, assign: 3, scatter_: 2}
