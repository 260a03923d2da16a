"""Steps that compute a new tensor."""

from harness.generate.builder import (
    Builder,
    Value,
    apply,
    indexed,
    require,
    scalar,
    with_dim,
    with_sizes,
)
from harness.generate.steps.views import diagonal_shape, draw_slice
from harness.ir.programs.node import Torch
from harness.ir.tensors.dtypes import (
    ALL,
    BOOL,
    COMPLEX,
    COMPONENT,
    FLOAT,
    INEXACT,
    INTEGER,
    NUMERIC,
    REAL,
)

UNARY = {
    "neg": NUMERIC,
    "abs": REAL,
    "relu": REAL,
    "sign": REAL,
    "square": NUMERIC,
    "sin": FLOAT,
    "cos": FLOAT,
    "tanh": FLOAT,
    "sigmoid": FLOAT,
    "floor": FLOAT,
    "bitwise_not": INTEGER | BOOL,
}
_BINARY = {
    "{} + {}": ALL,
    "{} - {}": NUMERIC,
    "{} * {}": ALL,
    "{} / {}": INEXACT,
    "{} & {}": INTEGER | BOOL,
    "{} ^ {}": INTEGER | BOOL,
    "torch.maximum": REAL,
    "torch.minimum": REAL,
    "torch.copysign": FLOAT,
    "torch.add": NUMERIC,
}


def choose(builder: Builder, table: dict[str, frozenset[str]], dtype: str) -> str:
    """One of the keys of `table` that accepts `dtype`."""
    names = [name for name, dtypes in table.items() if dtype in dtypes]
    require(names)
    return builder.rng.choice(names)


def unary(builder: Builder, x: Value) -> None:
    builder.compute(apply(f".{choose(builder, UNARY, x.dtype)}", x), x.shape, x.dtype, x)


def with_scalar(builder: Builder, x: Value, factor: int = 0) -> None:
    spelling = "{} * {}" if factor else builder.rng.choice(("{} + {}", "{} * {}"))
    node = apply(spelling, x, factor or scalar(builder.rng, x.dtype))
    builder.compute(node, x.shape, x.dtype, x, saves=False)


def binary(builder: Builder, x: Value) -> None:
    form = choose(builder, _BINARY, x.dtype)
    operands = builder.rng.sample([x, builder.partner(x)], 2)
    options = {"alpha": 2} if form == "torch.add" else {}
    builder.compute(apply(form, *operands, **options), x.shape, x.dtype, *operands)


def compare(builder: Builder, x: Value) -> None:
    y = builder.partner(x)
    sign = builder.rng.choice(("==", "!=") if x.dtype in COMPLEX else ("<", ">=", "=="))
    builder.compute(apply(f"{{}} {sign} {{}}", x, y), x.shape, "bool")


def where(builder: Builder, x: Value) -> None:
    mask, y = builder.partner(x, "bool"), builder.partner(x)
    builder.compute(apply("torch.where", mask, x, y), x.shape, x.dtype, mask, x, y)


def convert(builder: Builder, x: Value) -> None:
    if x.dtype in COMPLEX:
        builder.compute(apply(".abs", x), x.shape, COMPONENT[x.dtype], x)
        return
    dtype = builder.rng.choice(sorted((FLOAT | {"int32", "int64", "bool"}) - {x.dtype}))
    builder.compute(apply(".to", x, Torch(dtype)), x.shape, dtype, x)


def rearrange(builder: Builder, x: Value) -> None:
    forms = [
        *[apply(".clone", x)] * 2,
        apply(".clone", x, memory_format=Torch("contiguous_format")),
    ]
    if x.rank:
        dim = builder.spell(x, builder.dim(x))
        forms += [
            *[apply(".flip", x, dim)] * 2,
            apply(".roll", x, builder.rng.choice((1, -1, 2)), dim),
        ]
    if x.rank >= 2:
        forms += [apply(".tril", x), apply(".triu", x, 1)]
    builder.compute(builder.rng.choice(forms), x.shape, x.dtype, x)


def grow(builder: Builder, x: Value) -> None:
    dim = builder.dim(x)
    extra = builder.rng.choice((x.shape[dim], builder.size()))
    form = builder.rng.choice(("cat", "cat", "repeat", "pad"))
    if form == "cat":
        y = builder.operand(with_dim(x.shape, dim, extra), x.dtype)
        shape = with_dim(x.shape, dim, x.shape[dim] + extra)
        builder.compute(apply("torch.cat", [x, y], builder.spell(x, dim)), shape, x.dtype, x, y)
    elif form == "repeat":
        times = with_dim((1,) * x.rank, dim, 2)
        shape = with_dim(x.shape, dim, 2 * x.shape[dim])
        builder.compute(with_sizes(".repeat", x, times), shape, x.dtype, x)
    else:
        before, after = builder.rng.choice(((1, 2), (0, 1), (0, extra), (2, 0)))
        amounts = (0, 0) * (x.rank - 1 - dim) + (before, after)
        shape = with_dim(x.shape, dim, x.shape[dim] + before + after)
        builder.compute(apply("torch.nn.functional.pad", x, amounts), shape, x.dtype, x)


def reduce(builder: Builder, x: Value) -> None:
    table = {"sum": ALL, "mean": INEXACT, "any": REAL | BOOL}
    if x.numel:
        table |= {"amax": REAL, "amin": REAL, "argmax": REAL, "argmin": REAL}
    op = choose(builder, table, x.dtype)
    dtype = x.dtype
    if op.startswith("arg") or (op == "sum" and dtype not in INEXACT):
        dtype = "int64"
    elif op == "any" and dtype != "uint8":
        dtype = "bool"
    if not x.rank or builder.rng.random() < 0.3:
        builder.compute(apply(f".{op}", x), (), dtype, x)
        return
    dim = builder.dim(x)
    keep = builder.rng.random() < 0.3
    node = apply(f".{op}", x, builder.spell(x, dim), **({"keepdim": True} if keep else {}))
    builder.compute(node, with_dim(x.shape, dim, *([1] if keep else [])), dtype, x)


def scan(builder: Builder, x: Value) -> None:
    op = choose(builder, {"cumsum": ALL, "softmax": FLOAT}, x.dtype)
    dtype = x.dtype if x.dtype in INEXACT else "int64"
    builder.compute(apply(f".{op}", x, builder.spell(x, builder.dim(x))), x.shape, dtype, x)


def gather(builder: Builder, x: Value) -> None:
    dim = builder.dim(x, at_least=1)
    count = builder.size()
    shape = with_dim(x.shape, dim, count)
    whole = builder.rng.random() < 0.4
    index = builder.new_input(shape if whole else (count,), "int64", bound=x.shape[dim])
    forms = [apply(".index_select", x, dim, index), indexed(x, dim, index)]
    node = apply(".gather", x, dim, index) if whole else builder.rng.choice(forms)
    builder.compute(node, shape, x.dtype, x, index)


def scatter_view(builder: Builder, x: Value) -> None:
    require(not (builder.backward and x.dtype in COMPLEX))  # eager has no derivative for these
    dim = builder.dim(x, at_least=1)
    form = builder.rng.choice(("slice", "slice", "select", "diagonal")[: 3 + (x.rank >= 2)])
    if form == "slice":
        part = draw_slice(builder, x.shape[dim])
        shape, where = with_dim(x.shape, dim, len(part)), [dim, part.start, part.stop, part.step]
    elif form == "select":
        shape, where = with_dim(x.shape, dim), [dim, builder.rng.randrange(x.shape[dim])]
    else:
        shape, where = diagonal_shape(x.shape, 0), [0]
    y = builder.operand(shape, x.dtype)
    builder.compute(apply(f".{form}_scatter", x, y, *where), x.shape, x.dtype, x, y)


def draw_scatter(builder: Builder, x: Value) -> tuple[str, tuple[object, ...], list[Value]]:
    """An indexed update of `x`: its name, its arguments and its operands."""
    dim = builder.dim(x, at_least=1)
    size = x.shape[dim]
    count = builder.rng.randint(1, min(size, 5))
    shape = with_dim(x.shape, dim, count)
    source = builder.operand(shape, x.dtype, not_in=x.memory)
    op = builder.rng.choice(("scatter_add", "index_add", "index_copy", "scatter"))
    if op == "index_copy":  # repeated indices would leave the result undefined
        chosen = apply("torch.tensor", builder.rng.sample(range(size), count))
        return op, (dim, chosen, source), [source]
    if op == "scatter":
        shape = with_dim(shape, dim, 1)
    index = builder.new_input((count,) if op == "index_add" else shape, "int64", bound=size)
    return op, (dim, index, source), [index, source]


def scatter(builder: Builder, x: Value) -> None:
    op, arguments, operands = draw_scatter(builder, x)
    require(op != "scatter" or not builder.backward)  # its backward needs index and source to agree
    builder.compute(apply(f".{op}", x, *arguments), x.shape, x.dtype, x, *operands)


def matmul(builder: Builder, x: Value) -> None:
    require(x.rank and x.dtype in NUMERIC)
    columns = builder.rng.choice(((), (builder.size(),), (builder.size(),)))
    batch = x.shape[:-2] if columns and builder.rng.random() < 0.4 else ()
    y = builder.operand((*batch, x.shape[-1], *columns), x.dtype)
    builder.compute(apply("{} @ {}", x, y), (*x.shape[:-1], *columns), x.dtype, x, y)


COMPUTATIONS = {
    unary: 5,
    with_scalar: 5,
    binary: 8,
    compare: 1,
    where: 1.5,
    convert: 1.5,
    rearrange: 4,
    grow: 2.5,
    reduce: 6,
    scan: 1.5,
    gather: 2,
    scatter_view: 2.5,
    scatter: 2,
    matmul: 3,
}
