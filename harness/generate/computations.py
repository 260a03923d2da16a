"""Steps that compute a new tensor."""

from harness.generate.draft import Draft, Value, at_dim, listed, require, scalar, with_dim
from harness.generate.views import diagonal_shape, draw_slice
from harness.model.dtypes import (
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
    "torch.maximum({}, {})": REAL,
    "torch.minimum({}, {})": REAL,
    "torch.copysign({}, {})": FLOAT,
    "torch.add({}, {}, alpha=2)": NUMERIC,
}


def choose(draft: Draft, table: dict[str, frozenset[str]], dtype: str) -> str:
    """One of the keys of `table` that accepts `dtype`."""
    names = [name for name, dtypes in table.items() if dtype in dtypes]
    require(names)
    return draft.rng.choice(names)


def unary(draft: Draft, x: Value) -> None:
    draft.compute(f"{x}.{choose(draft, UNARY, x.dtype)}()", x.shape, x.dtype, x)


def with_scalar(draft: Draft, x: Value, how: str = "") -> None:
    how = how or f"{draft.rng.choice('+*')} {scalar(draft.rng, x.dtype)}"
    draft.compute(f"{x} {how}", x.shape, x.dtype, x, saves=False)


def binary(draft: Draft, x: Value) -> None:
    form = choose(draft, _BINARY, x.dtype)
    operands = draft.rng.sample([x, draft.partner(x)], 2)
    draft.compute(form.format(*operands), x.shape, x.dtype, *operands)


def compare(draft: Draft, x: Value) -> None:
    y = draft.partner(x)
    sign = draft.rng.choice(("==", "!=") if x.dtype in COMPLEX else ("<", ">=", "=="))
    draft.compute(f"{x} {sign} {y}", x.shape, "bool")


def where(draft: Draft, x: Value) -> None:
    mask, y = draft.partner(x, "bool"), draft.partner(x)
    draft.compute(f"torch.where({mask}, {x}, {y})", x.shape, x.dtype, mask, x, y)


def convert(draft: Draft, x: Value) -> None:
    if x.dtype in COMPLEX:
        draft.compute(f"{x}.abs()", x.shape, COMPONENT[x.dtype], x)
        return
    dtype = draft.rng.choice(sorted((FLOAT | {"int32", "int64", "bool"}) - {x.dtype}))
    draft.compute(f"{x}.to(torch.{dtype})", x.shape, dtype, x)


def rearrange(draft: Draft, x: Value) -> None:
    forms = ["clone()", "clone()", "clone(memory_format=torch.contiguous_format)"]
    if x.rank:
        dim = draft.spell(x, draft.dim(x))
        forms += [f"flip({dim})", f"flip({dim})", f"roll({draft.rng.choice((1, -1, 2))}, {dim})"]
    if x.rank >= 2:
        forms += ["tril()", "triu(1)"]
    draft.compute(f"{x}.{draft.rng.choice(forms)}", x.shape, x.dtype, x)


def grow(draft: Draft, x: Value) -> None:
    dim = draft.dim(x)
    extra = draft.rng.choice((x.shape[dim], draft.size()))
    form = draft.rng.choice(("cat", "cat", "repeat", "pad"))
    if form == "cat":
        y = draft.operand(with_dim(x.shape, dim, extra), x.dtype)
        shape = with_dim(x.shape, dim, x.shape[dim] + extra)
        draft.compute(f"torch.cat([{x}, {y}], {draft.spell(x, dim)})", shape, x.dtype, x, y)
    elif form == "repeat":
        times = with_dim((1,) * x.rank, dim, 2)
        shape = with_dim(x.shape, dim, 2 * x.shape[dim])
        draft.compute(f"{x}.repeat({listed(times)})", shape, x.dtype, x)
    else:
        before, after = draft.rng.choice(((1, 2), (0, 1), (0, extra), (2, 0)))
        amounts = (0, 0) * (x.rank - 1 - dim) + (before, after)
        shape = with_dim(x.shape, dim, x.shape[dim] + before + after)
        draft.compute(f"torch.nn.functional.pad({x}, {amounts})", shape, x.dtype, x)


def reduce(draft: Draft, x: Value) -> None:
    table = {"sum": ALL, "mean": INEXACT, "any": REAL | BOOL}
    if x.numel:
        table |= {"amax": REAL, "amin": REAL, "argmax": REAL, "argmin": REAL}
    op = choose(draft, table, x.dtype)
    dtype = x.dtype
    if op.startswith("arg") or (op == "sum" and dtype not in INEXACT):
        dtype = "int64"
    elif op == "any" and dtype != "uint8":
        dtype = "bool"
    if not x.rank or draft.rng.random() < 0.3:
        draft.compute(f"{x}.{op}()", (), dtype, x)
        return
    dim = draft.dim(x)
    keep = draft.rng.random() < 0.3
    text = f"{x}.{op}({draft.spell(x, dim)}{', keepdim=True' if keep else ''})"
    draft.compute(text, with_dim(x.shape, dim, *[1] * keep), dtype, x)


def scan(draft: Draft, x: Value) -> None:
    op = choose(draft, {"cumsum": ALL, "softmax": FLOAT}, x.dtype)
    dtype = x.dtype if x.dtype in INEXACT else "int64"
    draft.compute(f"{x}.{op}({draft.spell(x, draft.dim(x))})", x.shape, dtype, x)


def gather(draft: Draft, x: Value) -> None:
    dim = draft.dim(x, at_least=1)
    count = draft.size()
    shape = with_dim(x.shape, dim, count)
    whole = draft.rng.random() < 0.4
    index = draft.new_input(shape if whole else (count,), "int64", bound=x.shape[dim])
    forms = [f"{x}.index_select({dim}, {index})", f"{x}{at_dim(dim, index)}"]
    text = f"{x}.gather({dim}, {index})" if whole else draft.rng.choice(forms)
    draft.compute(text, shape, x.dtype, x, index)


def scatter_view(draft: Draft, x: Value) -> None:
    require(not (draft.backward and x.dtype in COMPLEX))  # eager has no derivative for these
    dim = draft.dim(x, at_least=1)
    form = draft.rng.choice(("slice", "slice", "select", "diagonal")[: 3 + (x.rank >= 2)])
    if form == "slice":
        part = draw_slice(draft, x.shape[dim])
        shape, where = with_dim(x.shape, dim, len(part)), (dim, part.start, part.stop, part.step)
        arguments = listed(where)
    elif form == "select":
        shape, arguments = with_dim(x.shape, dim), f"{dim}, {draft.rng.randrange(x.shape[dim])}"
    else:
        shape, arguments = diagonal_shape(x.shape, 0), "0"
    y = draft.operand(shape, x.dtype)
    draft.compute(f"{x}.{form}_scatter({y}, {arguments})", x.shape, x.dtype, x, y)


def draw_scatter(draft: Draft, x: Value) -> tuple[str, str, list[Value]]:
    """An indexed update of `x`: its name, its arguments and its operands."""
    dim = draft.dim(x, at_least=1)
    size = x.shape[dim]
    count = draft.rng.randint(1, min(size, 5))
    shape = with_dim(x.shape, dim, count)
    source = draft.operand(shape, x.dtype, not_in=x.memory)
    op = draft.rng.choice(("scatter_add", "index_add", "index_copy", "scatter"))
    if op == "index_copy":  # repeated indices would leave the result undefined
        chosen = f"torch.tensor({draft.rng.sample(range(size), count)})"
        return op, f"{dim}, {chosen}, {source}", [source]
    if op == "scatter":
        shape = with_dim(shape, dim, 1)
    index = draft.new_input((count,) if op == "index_add" else shape, "int64", bound=size)
    return op, f"{dim}, {index}, {source}", [index, source]


def scatter(draft: Draft, x: Value) -> None:
    op, arguments, operands = draw_scatter(draft, x)
    require(op != "scatter" or not draft.backward)  # its backward needs index and source to agree
    draft.compute(f"{x}.{op}({arguments})", x.shape, x.dtype, x, *operands)


def matmul(draft: Draft, x: Value) -> None:
    require(x.rank and x.dtype in NUMERIC)
    columns = draft.rng.choice(((), (draft.size(),), (draft.size(),)))
    batch = x.shape[:-2] if columns and draft.rng.random() < 0.4 else ()
    y = draft.operand((*batch, x.shape[-1], *columns), x.dtype)
    draft.compute(f"{x} @ {y}", (*x.shape[:-1], *columns), x.dtype, x, y)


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
