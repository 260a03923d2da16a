"""Tells the operator calls that every implementation computes alike, where the result fits its type."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from harness.ops.op import Tag
from harness.ops.registry import op_named
from harness.worker.oracle.arithmetic import differing, roundoff, widen
from harness.worker.oracle.shadow.operators import REFUSALS, Invocation, in_backward
from harness.worker.oracle.tensors import has_memory


def may_round(call: Invocation) -> bool:
    """If not, it has rounded only where its result differs from that in float64."""
    op = op_named(call.name.replace("::_foreach_", "::"))
    if call.is_movement:
        return False
    if call.get("decimals") or any(tensor.is_complex() for tensor in call.read):
        return True  # it takes several steps, and the result does not show whether each was exact
    if op.name == "aten::add" and in_backward():
        return True  # the parts of a gradient may be added up in any order
    if Tag.CORRECTLY_ROUNDED in op.tags or _is_product(call):
        # The product with `alpha` may be rounded before the sum.
        return call.get("alpha", 1) != 1 or any(map(_is_long, pytree.tree_leaves(call.arguments)))
    return Tag.SELECTING not in op.tags and Tag.CONSTANT not in op.tags


def _is_product(call: Invocation) -> bool:
    """Whether it is a square, or a division by a power of two."""
    exponent, divisor = call.get("exponent"), call.get("other")
    if call.name == "aten::pow":
        return isinstance(exponent, int | float) and exponent == 2
    is_number = call.name == "aten::div" and isinstance(divisor, int | float)
    return is_number and not call.is_discontinuous and abs(math.frexp(divisor)[0]) == 0.5


def _is_long(operand: Any) -> bool:
    """Whether it has more digits than a float32, as 0.9 has. Then float64 rounds the result too."""
    if isinstance(operand, float):
        operand = torch.tensor(operand, dtype=torch.float64, device="cpu")
    is_double = isinstance(operand, Tensor) and operand.dtype == torch.float64
    return is_double and has_memory(operand) and bool(differing(operand, operand.float()).any())


def is_exact_sum(call: Invocation) -> bool:
    """So it is if every term is a multiple of one power of two, and the sum of their sizes fits."""
    is_scaled = any(call.get(name, 1) != 1 for name in ("alpha", "beta"))
    if not call.has(Tag.SUMS) or is_scaled or any(t.is_complex() for t in call.read):
        return False
    if not (floats := [tensor for tensor in call.read if tensor.is_floating_point()]):
        return False
    dtypes = {tensor.dtype for tensor in (*floats, *call.written)}
    dtypes.add(call.get("dtype", floats[0].dtype))
    limit = math.prod(map(_grid, floats)) / max(map(roundoff, dtypes))

    def change(_: str, leaf: Any) -> Any:
        if isinstance(leaf, Tensor):
            return widen(leaf).abs() if leaf.is_floating_point() else leaf
        return torch.float64 if isinstance(leaf, torch.dtype) else leaf

    try:
        totals = call(change)
    except REFUSALS:
        return False
    terms = floats[0].numel() / max(totals.numel(), 1) if call.name == "aten::mean" else 1
    return bool((totals * terms <= limit).all())


def _grid(tensor: Tensor) -> float:
    """The largest power of two, up to 1, of which every element is a multiple."""
    mantissa, exponent = widen(tensor).nan_to_num(0, 0, 0).frexp()
    digits = (mantissa * 2.0**53).long()
    lowest = (digits & -digits).double().ldexp(exponent - 53).masked_fill(digits == 0, 1)
    return min(float(lowest.min()), 1.0) if lowest.numel() else 1.0
