"""Finds the elements of an operator's result that eager does not define, so that nothing can test them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from harness.ops.op import Tag
from harness.worker.oracle.arithmetic import is_inexact
from harness.worker.oracle.shadow.marks import Mark
from harness.worker.oracle.shadow.operators import Invocation
from harness.worker.oracle.tensors import has_memory, layout_of, storage_key

UNCHECKED_INDICES = "unchecked_indices"


def racing_writes(call: Invocation, target: Tensor) -> Tensor | bool:
    """Where the result of a write to `target` depends on the order of its elements."""
    if not has_memory(target) or not target.numel():
        return False
    layout = layout_of(target)
    if call.read and layout.repeats_addresses and not call.has(Tag.FILLS):
        return True
    for source in call.read:
        if source is target and sum(t is target for t in call.tensors) == 1:
            continue  # the operand that an in-place op updates
        if has_memory(source) and storage_key(source) == storage_key(target):
            lockstep = (
                layout_of(source) == layout and source.element_size() == target.element_size()
            )
            elementwise = call.is_pointwise or call.name == "aten::copy" or "_foreach" in call.name
            if not (lockstep and elementwise) and _overlap(source, target):
                return True
    return False


def _overlap(a: Tensor, b: Tensor) -> bool:
    ours, theirs = (layout_of(t).in_bytes(t.element_size()).footprint() for t in (a, b))
    return bool(ours & theirs)


def has_overlapping_leaf(call: Invocation) -> bool:
    """The backward of as_strided shares out such a leaf's gradient among elements with one address."""
    # Of a view that was made under no_grad, `is_leaf` raises once its base has been written to.
    own = (t for t in call.tensors if t._base is None or not t._base.requires_grad)
    leaves = (t for t in own if t.requires_grad and t.is_leaf)
    return any(layout_of(leaf).repeats_addresses for leaf in leaves)


def undefined_part(call: Invocation) -> Callable[[Tensor], tuple[Mark, Tensor | bool]]:
    """By the rule that the registry names: for each output, why it is undefined, and where."""
    name = call.entry.undefined
    if name in _OF_RESULTS:
        return lambda output: (
            Mark.OUT_OF_RANGE,
            _is_integer(output) and _OF_RESULTS[name](call, output),
        )
    mark, rule = _OF_OPERANDS[name]
    where = rule(call)  # now, before eager overwrites them
    return lambda _: (mark, where)


def _wide_shift(call: Invocation) -> Tensor:
    value, count = call.get("self"), call.get("other")
    width = 8 * torch.result_type(value, count).itemsize
    count = torch.as_tensor(count).long()
    return torch.logical_or(count < 0, count >= width)


def _unchecked_indices(call: Invocation) -> bool:
    """Whether an operator that checks no bounds follows an index out of its tensor."""
    pairs = zip(call.arguments["indices"], call.arguments["self"].shape, strict=False)
    strays = [(index >= size) | (index < -size) for index, size in pairs if index is not None]
    mask = call.get("mask")
    return any(
        bool((stray & mask if mask is not None and mask.dim() == stray.dim() else stray).any())
        for stray in strays
    )


class StrayIndices(TorchDispatchMode):
    """Notes whether any operator does so. A backend may then reach outside a storage."""

    is_met = False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        call = Invocation.bind(op, args, kwargs or {})
        self.is_met |= call.entry.undefined == UNCHECKED_INDICES and _unchecked_indices(call)
        return op(*args, **(kwargs or {}))


def _indices_in_no_bag(call: Invocation) -> bool:
    """A last offset that is included must be the number of indices, but eager does not check it."""
    last = call.arguments["offsets"][-1:]
    return bool(call.get("include_last_offset") and (last != len(call.arguments["indices"])).any())


def _sign_of_nan(call: Invocation) -> Tensor | bool:
    """Where an operator reads the sign of a NaN, which no arithmetic has to keep."""
    signed = call.arguments.get("other", call.arguments["self"])
    return signed.isnan() if isinstance(signed, Tensor) else False


def _zero_divisor(call: Invocation) -> Tensor | bool:
    """The CPU raises there, and a GPU gives whatever its instruction does."""
    dividend, divisor = call.get("self"), call.get("other")
    common = torch.result_type(dividend, divisor)
    is_true_division = call.name == "aten::div" and not call.get("rounding_mode")
    if is_true_division or common.is_floating_point or common.is_complex:
        return False
    return torch.as_tensor(divisor).to(common) == 0


def _converted_degree(call: Invocation) -> Tensor:
    """A polynomial's degree is converted to int64, which cannot hold a NaN or an infinity."""
    return ~(torch.as_tensor(call.get("n")).double().abs() < 2.0**63)


def _is_integer(tensor: Tensor) -> bool:
    return not is_inexact(tensor) and tensor.dtype != torch.bool


def _integer_power(call: Invocation, result: Tensor) -> Tensor:
    base, exponent = (torch.as_tensor(call.get(name)).double() for name in ("self", "exponent"))
    return base.abs() ** exponent > torch.iinfo(result.dtype).max


def _converted_float(call: Invocation, result: Tensor) -> Tensor | bool:
    if not is_inexact(source := call.read[0]):
        return False
    limits, values = torch.iinfo(result.dtype), source.real.double().trunc()
    return ~((values >= limits.min) & (values < float(limits.max + 1)))


_OF_OPERANDS: dict[str, tuple[Mark, Callable[[Invocation], Tensor | bool]]] = {
    "": (Mark.MOVED, lambda _: False),
    "wide_shift": (Mark.WIDE_SHIFT, _wide_shift),
    UNCHECKED_INDICES: (Mark.UNINITIALISED, _unchecked_indices),
    "indices_in_no_bag": (Mark.NO_BAG, _indices_in_no_bag),
    "sign_of_nan": (Mark.NAN_SIGN, _sign_of_nan),
    "zero_divisor": (Mark.ZERO_DIVISOR, _zero_divisor),
    "converted_degree": (Mark.OUT_OF_RANGE, _converted_degree),
}
_OF_RESULTS = {"integer_power": _integer_power, "converted_float": _converted_float}
