"""Expressions for a storage's values and for a view of it."""

import itertools
import math
from dataclasses import replace

from harness.ir.tensors.dtypes import COMPLEX, COMPONENT, FLOAT, INTEGER
from harness.ir.tensors.inputs import Storage, View
from harness.ir.tensors.layout import Layout
from harness.ir.tensors.recipe import Recipe, find_recipe

MARK_PADDING = '''\
def mark_padding(storage, *views):
    """Put 101 to 123 wherever no view reaches, so that a stray read or write shows."""
    outside = torch.ones(len(storage), dtype=torch.bool)
    for view in views:
        outside.as_strided(view.shape, view.stride(), view.storage_offset()).fill_(False)
    storage[outside] = (101 + torch.arange(len(storage)) % 23)[outside].to(storage.dtype)
'''

SPECIAL_FIRST = (0, 12, 9)  # the seeds whose special values start with NaN, inf and -inf

_DOMAINS = {"positive": "({} + 4.25)", "unit": "({} / 10 + 0.5)", "above-one": "({} + 5.25)"}
_LAZY = {
    "": "{}",
    "conj": "{}.conj()",
    "neg": "{}._neg_view()",
    "imag": "({} * 1j).conj().imag",
    "zero": "torch._efficientzerotensor({0}.shape, dtype={0}.dtype)",
}


def lazy_source(tensor: str, view: View) -> str:
    return _LAZY[view.lazy].format(tensor)


def values_source(view: View) -> str:
    """The view's own values, repeated or cut short if reduction has changed its shape."""
    numbers = itertools.islice(itertools.cycle(view.values), view.layout.numel)
    listed = ", ".join(str(int(n)) if n.is_integer() else repr(n) for n in map(float, numbers))
    tensor = f"torch.tensor([{listed}])"
    return tensor if len(view.layout.shape) == 1 else f"{tensor}.view({view.layout.shape})"


def storage_source(storage: Storage) -> str:
    """Values as a formula, not as random draws: they must not depend on the torch release."""
    dtype, size = storage.dtype, storage.size
    if storage.fill == "ramp" and dtype != "bool":
        first = storage.seed + 1
        if dtype == "float32":
            return f"torch.arange({first}.0, {first + size})"
        return _cast(f"torch.arange({first}, {first + size})", "int64", dtype)
    if storage.fill == "index":
        ramp = f"torch.arange({storage.seed}, {storage.seed + size})"
        return _cast(f"({ramp} * 7919 % {max(storage.bound, 1)})", "int64", dtype)
    if dtype in COMPLEX:
        parts = (replace(storage, dtype=COMPONENT[dtype], seed=storage.seed + n) for n in (0, 1))
        return "torch.complex({}, {})".format(*map(storage_source, parts))
    mixed = _mixed(dtype, size, storage.seed)
    if storage.fill == "special" and dtype in FLOAT:
        odd = f"torch.tensor([torch.nan, 0.0, torch.inf, -0.0, -torch.inf], dtype=torch.{dtype})"
        where = f"torch.arange({storage.seed % 15}, {storage.seed % 15 + size})"
        return f"torch.where({where} % 3 == 0, {odd}[{where} % 5], {mixed})"
    if storage.fill == "large" and dtype in ("int32", "int64"):
        return f"({mixed} + 2**{40 if dtype == 'int64' and storage.seed % 2 else 25})"
    if special := _unusual(storage, mixed):
        return special
    if dtype in FLOAT and storage.fill in _DOMAINS:  # a mixed value lies within 4 of zero
        return _DOMAINS[storage.fill].format(mixed)
    return f"{mixed}.abs()" if storage.fill == "positive" and dtype != "bool" else mixed


def _unusual(storage: Storage, mixed: str) -> str:
    """Empty if the type cannot hold that fill."""
    dtype, size, seed = storage.dtype, storage.size, storage.seed
    shuffled = f"torch.arange({seed % 97}, {seed % 97 + size}) * {(7, 11, 17)[seed % 3]}"
    if storage.fill == "decimal" and dtype in FLOAT:
        tenths = f"({shuffled} % 41 + 1)"
        wide = f"{tenths}.double()" if dtype == "float64" else tenths
        return _cast(f"({wide} / 10)", "float64" if dtype == "float64" else "float32", dtype)
    if storage.fill == "extreme" and dtype in INTEGER:
        limits = f"torch.iinfo(torch.{dtype})"
        ends = f"torch.tensor([{limits}.min, {limits}.max], dtype=torch.{dtype})"
        return f"torch.where({shuffled} % 3 == 0, {ends}[{shuffled} % 2], {mixed})"
    if storage.fill == "wide" and dtype in FLOAT:
        scales = f"torch.tensor([2**-12, 1, 32, {64 if dtype == 'float16' else 256}])"
        return f"({mixed} * {_cast(scales, 'float32', dtype)}[{shuffled} % 13 % 4])"
    if storage.fill == "whole" and dtype != "bool":
        shift = "" if dtype == "uint8" else " - 3"
        return _cast(f"({shuffled} % 13 % 7{shift})", "int64", dtype)
    if dtype == "bool":
        return f"torch.ones({size}, dtype=torch.bool)" if storage.fill == "all-equal" else ""
    return {
        "all-positive": f"({mixed}.abs() + 1)",
        "all-equal": f"torch.full(({size},), {2 + seed % 3}, dtype=torch.{dtype})",
        "ties": _cast(f"({shuffled} % 5 // 2 + 1)", "int64", dtype),
    }.get(storage.fill, "")


def _mixed(dtype: str, size: int, seed: int) -> str:
    """Shuffled values that are distinct, where the type has room, and never zero or a canary."""
    most = max(size, 11) if dtype in FLOAT else min(max(size, 11), 97)
    modulus = next(
        n for n in itertools.count(most) if all(n % k for k in range(2, math.isqrt(n) + 1))
    )
    factor = 2 + (modulus // 3 + seed) % (modulus - 3)
    shuffled = f"torch.arange({1 + seed % 7}, {1 + seed % 7 + size}) * {factor} % {modulus}"
    if dtype == "bool":
        return f"({shuffled} % 2 == 0)"
    if dtype == "uint8":
        return f"({shuffled} + 1).to(torch.uint8)"
    if dtype in FLOAT:
        scale = 2 ** max(0, (modulus - 1).bit_length() - 3)
        return _cast(f"(({shuffled} - {modulus // 2}.5) / {scale})", "float32", dtype)
    return _cast(f"({shuffled} * 2 - {modulus})", "int64", dtype)


def _cast(source: str, have: str, want: str) -> str:
    return source if have == want else f"{source}.to(torch.{want})"


def view_source(storage: str, size: int, layout: Layout, *, exact: bool = True) -> str:
    """`layout` on the variable `storage`, in slices and transposes where they give it."""
    if not layout.shape:
        return f"{storage}[{layout.offset}]"
    recipe = find_recipe(layout, size, exact=exact)
    if recipe is None:
        offset = f", {layout.offset}" if layout.offset else ""
        return f"{storage}.as_strided({layout.shape}, {layout.stride}{offset})"
    return storage + "".join(_operations(recipe, size, layout))


def _operations(recipe: Recipe, size: int, layout: Layout) -> list[str]:
    cuts = [_slice(cut, n) for cut, n in zip(recipe.cuts, recipe.box, strict=True)]
    while cuts and cuts[-1] == ":":
        cuts.pop()
    if len(recipe.box) == 1:
        window = _slice(range(recipe.start, recipe.stop, recipe.cuts[0].step), size)
        operations = [f"[{window}]"]
    else:
        operations = [f"[{_slice(range(recipe.start, recipe.stop), size)}]", f".view{recipe.box}"]
        operations.append(f"[{', '.join(cuts) or ':'}]")
    if list(recipe.order) != sorted(recipe.order):
        operations.append(".t()" if len(recipe.order) == 2 else f".permute{recipe.order}")
    if layout.is_expanded:
        operations.append(f".expand({', '.join(map(str, layout.shape))})")
    return [operation for operation in operations if operation != "[:]"]


def _slice(cut: range, size: int) -> str:
    step = f":{cut.step}" if cut.step > 1 else ""
    return f"{cut.start or ''}:{'' if cut.stop == size else cut.stop}{step}"
