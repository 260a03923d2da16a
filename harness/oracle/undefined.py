"""Finds the elements of an operator's result that eager does not define."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from harness.ops.op import Tag
from harness.oracle.arithmetic import is_inexact
from harness.oracle.operators import Invocation
from harness.oracle.shadow import Mark
from harness.oracle.tensors import has_memory, layout_of, storage_key, tensors_in


def racing_writes(call: Invocation, target: Tensor) -> Tensor | bool:
    """Where the result of a write to `target` depends on the order of its elements."""
    if not has_memory(target) or not target.numel():
        return False
    layout = layout_of(target)
    if call.read and layout.repeats_addresses and not call.has(Tag.FILLS):
        return True
    for source in call.read:
        if source is target and sum(t is target for t in tensors_in(call.arguments)) == 1:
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
    leaves = (t for t in tensors_in(call.arguments) if t.requires_grad and t.is_leaf)
    return any(layout_of(leaf).repeats_addresses for leaf in leaves)


def open_answer(call: Invocation) -> Callable[[int, Tensor], tuple[Mark, Tensor | bool]]:
    """By the rule that the registry names: for each output, why it is open, and where."""
    name = call.entry.open_answer
    if name in _FACTORS:
        return lambda at, _: (Mark.BASIS, at in _FACTORS[name])
    if name in _OF_RESULTS:
        return lambda _, output: (
            Mark.OUT_OF_RANGE,
            _is_integer(output) and _OF_RESULTS[name](call, output),
        )
    mark, rule = _OF_OPERANDS[name]
    where = rule(call)  # now, before eager overwrites them
    return lambda *_: (mark, where)


def _repeated_indices(call: Invocation) -> Tensor | bool:
    """Where an indexed assignment writes more than once."""
    given = call.arguments
    source = next((given[name] for name in ("src", "source", "values") if name in given), None)
    if not call.is_movement or source is None or ("values" in given and source.numel() <= 1):
        return False
    counts = torch.zeros(given["self"].shape, device=given["self"].device)
    ones = torch.ones(source.shape, device=source.device)
    if "values" in given:
        return torch.gt(torch.ops.aten.index_put_.default(counts, given["indices"], ones, True), 1)
    if "dim" not in given:
        return counts.put_(given["index"], ones, accumulate=True) > 1
    add = counts.scatter_add_ if "src" in given else counts.index_add_
    return add(given["dim"], given["index"], ones) > 1


def _repeated_unpool_indices(call: Invocation) -> Tensor:
    """Overlapping windows repeat an index, which matters only if the values differ."""
    values, size = call.arguments["self"], call.arguments["output_size"]
    values, indices = (t.flatten(-len(size)) for t in (values, call.arguments["indices"]))
    planes = values.new_zeros((*values.shape[:-1], math.prod(size)))
    least, most = (
        planes.scatter_reduce(-1, indices, values, how, include_self=False)
        for how in ("amin", "amax")
    )
    return torch.unflatten(least != most, -1, size)


def _unchecked_indices(call: Invocation) -> bool:
    """Whether an operator that checks no bounds follows an index out of its tensor."""
    pairs = zip(call.arguments["indices"], call.arguments["self"].shape, strict=False)
    strays = [(index >= size) | (index < -size) for index, size in pairs if index is not None]
    mask = call.get("mask")
    return any(
        bool((stray & mask if mask is not None and mask.dim() == stray.dim() else stray).any())
        for stray in strays
    )


def _indices_in_no_bag(call: Invocation) -> bool:
    """A last offset that is included must be the number of indices, but eager does not check it."""
    last = call.arguments["offsets"][-1:]
    return bool(call.get("include_last_offset") and (last != len(call.arguments["indices"])).any())


def _sign_of_nan(call: Invocation) -> Tensor | bool:
    """Where an operator reads the sign of a NaN, which no arithmetic has to keep."""
    signed = call.arguments.get("other", call.arguments["self"])
    return signed.isnan() if isinstance(signed, Tensor) else False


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
    "repeated_indices": (Mark.OVERLAP, _repeated_indices),
    "repeated_unpool_indices": (Mark.OVERLAP, _repeated_unpool_indices),
    "unchecked_indices": (Mark.UNINITIALISED, _unchecked_indices),
    "indices_in_no_bag": (Mark.NO_BAG, _indices_in_no_bag),
    "sign_of_nan": (Mark.NAN_SIGN, _sign_of_nan),
}
_OF_RESULTS = {"integer_power": _integer_power, "converted_float": _converted_float}
# The positions of a factorisation's results that are not unique.
_FACTORS = {"singular_vectors": (0, 2), "eigenvectors": (1,), "factors": (0, 1)}


def tied_indices(call: Invocation, indices: Tensor) -> Tensor | bool:
    """Which of the `indices` that an operator returned could as well point at an equal value."""
    if call.get("stable"):
        return False
    values = call.arguments["self"]
    if not values.dim() or not values.numel() or not indices.numel():
        return False
    # A NaN wins a maximum, even against infinity.
    ranks = torch.unique(values.double().nan_to_num(1e308, 1e307), return_inverse=True)[1]
    if call.has(Tag.PICKS_IN_WINDOW):
        return _first_and_last_differ(call, ranks)
    dim = call.get("dim")
    if dim is None:
        ranks, indices, dim = ranks.reshape(-1), indices.reshape(-1), 0
    shape = indices.shape
    if indices.dim() < ranks.dim():
        indices = indices.unsqueeze(dim)
    ordered = ranks.movedim(dim, -1).sort().values.contiguous()
    picked = ranks.gather(dim, indices).movedim(dim, -1).contiguous()
    count = torch.searchsorted(ordered, picked, right=True) - torch.searchsorted(ordered, picked)
    tied = (count > 1).movedim(-1, dim).reshape(shape)
    return tied if call.get("dim") is not None else bool(tied.any())


def _first_and_last_differ(call: Invocation, ranks: Tensor) -> Tensor:
    position = torch.arange(ranks.numel(), device=ranks.device).view(ranks.shape).double()

    def winners(sign: int) -> Tensor:
        keys = ranks + sign * position / (2 * ranks.numel())

        def change(name: str, leaf: object) -> object:
            if not isinstance(leaf, Tensor):
                return leaf
            if name == "self":
                return keys
            return leaf.double() if leaf.is_floating_point() else leaf.clone()

        return tensors_in(call(change))[-1]

    return winners(1) != winners(-1)
