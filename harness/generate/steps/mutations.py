"""Steps that write to a tensor in place."""

from harness.generate.builder import Builder, Value, apply, assigned, scalar, with_dim
from harness.generate.steps.computations import UNARY, choose, draw_scatter
from harness.generate.steps.views import as_slice, draw_slice
from harness.ir.tensors.dtypes import ALL, NUMERIC

_BINARY = {"add_": ALL, "sub_": NUMERIC, "mul_": ALL, "copy_": ALL}


def update(builder: Builder, x: Value) -> None:
    number = scalar(builder.rng, x.dtype)
    forms = [apply(method, x, number) for method in (".add_", ".mul_", ".fill_")] * 2
    forms += [apply(".zero_", x), *[apply(f".{choose(builder, UNARY, x.dtype)}_", x)] * 3]
    builder.write(builder.rng.choice(forms), x)


def combine(builder: Builder, x: Value) -> None:
    y = builder.partner(x, not_in=x.memory)
    builder.write(apply(f".{choose(builder, _BINARY, x.dtype)}", x, y), x, y)


def masked_fill(builder: Builder, x: Value) -> None:
    mask = builder.partner(x, "bool", not_in=x.memory)
    builder.write(apply(".masked_fill_", x, mask, scalar(builder.rng, x.dtype)), x, mask)


def assign(builder: Builder, x: Value) -> None:
    dim = builder.dim(x)
    part = draw_slice(builder, x.shape[dim])
    index = as_slice(part, x.shape[dim])
    if builder.rng.random() < 0.25:
        builder.write(assigned(x, dim, index, scalar(builder.rng, x.dtype)), x)
        return
    y = builder.operand(with_dim(x.shape, dim, len(part)), x.dtype, not_in=x.memory)
    builder.write(assigned(x, dim, index, y), x, y)


def scatter_(builder: Builder, x: Value) -> None:
    op, arguments, operands = draw_scatter(builder, x)
    builder.write(apply(f".{op}_", x, *arguments), x, *operands)


MUTATIONS = {update: 6, combine: 5, masked_fill: 1, assign: 3, scatter_: 2}
