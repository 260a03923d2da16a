"""Steps that write to a tensor in place."""

from harness.generate.computations import UNARY, choose, draw_scatter
from harness.generate.draft import Draft, Value, at_dim, scalar, with_dim
from harness.generate.views import draw_slice, spell_slice
from harness.model.dtypes import ALL, NUMERIC

_BINARY = {"add_": ALL, "sub_": NUMERIC, "mul_": ALL, "copy_": ALL}


def update(draft: Draft, x: Value) -> None:
    number = scalar(draft.rng, x.dtype)
    forms = [f"add_({number})", f"mul_({number})", f"fill_({number})"] * 2 + ["zero_()"]
    forms += [f"{choose(draft, UNARY, x.dtype)}_()"] * 3
    draft.write(f"{x}.{draft.rng.choice(forms)}", x)


def combine(draft: Draft, x: Value) -> None:
    y = draft.partner(x, not_in=x.memory)
    draft.write(f"{x}.{choose(draft, _BINARY, x.dtype)}({y})", x, y)


def masked_fill(draft: Draft, x: Value) -> None:
    mask = draft.partner(x, "bool", not_in=x.memory)
    draft.write(f"{x}.masked_fill_({mask}, {scalar(draft.rng, x.dtype)})", x, mask)


def assign(draft: Draft, x: Value) -> None:
    dim = draft.dim(x)
    part = draw_slice(draft, x.shape[dim])
    target = f"{x}{at_dim(dim, spell_slice(part, x.shape[dim]))}"
    if draft.rng.random() < 0.25:
        draft.write(f"{target} = {scalar(draft.rng, x.dtype)}", x)
        return
    y = draft.operand(with_dim(x.shape, dim, len(part)), x.dtype, not_in=x.memory)
    draft.write(f"{target} = {y}", x, y)


def scatter_(draft: Draft, x: Value) -> None:
    op, arguments, operands = draw_scatter(draft, x)
    draft.write(f"{x}.{op}_({arguments})", x, *operands)


MUTATIONS = {update: 6, combine: 5, masked_fill: 1, assign: 3, scatter_: 2}
