"""Finds the elements of an operator's result that eager does not define."""

import math

import torch
from torch import Tensor

from harness.oracle.operators import PICKS_ALONG_DIM, PICKS_IN_WINDOW, Invocation
from harness.oracle.tensors import byte_view, has_memory, layout_of, storage_key, tensors_in


def racing_writes(call: Invocation, target: Tensor) -> Tensor | bool:
    """Where the result of a write to `target` depends on the order of its elements."""
    if not has_memory(target) or not target.numel():
        return False
    layout = layout_of(target)
    if call.read and layout.repeats_addresses:
        constant = call.name in ("fill", "masked_fill", "index_fill")
        if not constant:
            return True
    for source in call.read:
        if source is target and sum(t is target for t in tensors_in(call.arguments)) == 1:
            continue  # the operand that an in-place op updates
        if has_memory(source) and storage_key(source) == storage_key(target):
            lockstep = (
                layout_of(source) == layout and source.element_size() == target.element_size()
            )
            elementwise = call.is_pointwise or call.name == "copy" or "_foreach" in call.name
            if not (lockstep and elementwise) and _overlap(source, target):
                return True
    return False


def _overlap(a: Tensor, b: Tensor) -> bool:
    touched = torch.zeros(a.untyped_storage().nbytes(), dtype=torch.bool, device="cpu")
    byte_view(touched, layout_of(a), a.element_size()).fill_(True)
    return bool(byte_view(touched, layout_of(b), b.element_size()).any())


def repeated_indices(call: Invocation) -> Tensor | bool:
    """Where an indexed assignment writes more than once."""
    given = call.arguments
    if call.name in ("max_unpool2d", "max_unpool3d"):
        return _unpooled_twice(call)
    if not call.is_movement:
        return False
    if call.name == "scatter" and "src" in given:
        counts = _counter(given["self"]).scatter_add_(
            given["dim"], given["index"], _ones(given["src"])
        )
    elif call.name == "index_copy":
        counts = _counter(given["self"]).index_add_(
            given["dim"], given["index"], _ones(given["source"])
        )
    elif call.name == "put":
        counts = _counter(given["self"]).put_(
            given["index"], _ones(given["source"]), accumulate=True
        )
    elif "index_put" in call.name and given["values"].numel() > 1:
        put = torch.ops.aten.index_put_.default
        counts = put(_counter(given["self"]), given["indices"], _ones(given["values"]), True)
    else:
        return False
    return counts > 1


def _unpooled_twice(call: Invocation) -> Tensor:
    """Overlapping windows repeat an index, which matters only if the values differ."""
    values, size = call.arguments["self"], call.arguments["output_size"]
    values, indices = (t.flatten(-len(size)) for t in (values, call.arguments["indices"]))
    planes = values.new_zeros((*values.shape[:-1], math.prod(size)))
    least, most = (
        planes.scatter_reduce(-1, indices, values, how, include_self=False)
        for how in ("amin", "amax")
    )
    return torch.unflatten(least != most, -1, size)


def has_overlapping_leaf(call: Invocation) -> bool:
    """The backward of as_strided shares out such a leaf's gradient among elements with one address."""
    leaves = (t for t in tensors_in(call.arguments) if t.requires_grad and t.is_leaf)
    return any(layout_of(leaf).repeats_addresses for leaf in leaves)


def stray_indices(call: Invocation) -> bool:
    """Whether an operator that checks no bounds follows an index out of its tensor."""
    if not call.name.startswith("_unsafe") or "indices" not in call.arguments:
        return False
    pairs = zip(call.arguments["indices"], call.arguments["self"].shape, strict=False)
    strays = [(index >= size) | (index < -size) for index, size in pairs if index is not None]
    mask = call.get("mask")
    return any(
        bool((stray & mask if mask is not None and mask.dim() == stray.dim() else stray).any())
        for stray in strays
    )


def indices_in_no_bag(call: Invocation) -> bool:
    """A last offset that is included must be the number of indices, but eager does not check it."""
    if not (call.name.startswith("_embedding_bag") and call.get("include_last_offset")):
        return False
    return bool((call.arguments["offsets"][-1:] != len(call.arguments["indices"])).any())


def _counter(like: Tensor) -> Tensor:
    return torch.zeros(like.shape, device=like.device)


def _ones(like: Tensor) -> Tensor:
    return torch.ones(like.shape, device=like.device)


def out_of_range(call: Invocation, result: Tensor) -> Tensor | bool:
    """Where a converted float, or a power, does not fit its integer type."""
    if call.name == "pow":
        base, exponent = (torch.as_tensor(call.get(name)).double() for name in ("self", "exponent"))
        return result.dtype != torch.bool and base.abs() ** exponent > torch.iinfo(result.dtype).max
    if call.name not in ("_to_copy", "copy") or result.dtype == torch.bool:
        return False
    source = call.read[0]
    if result.is_floating_point() or result.is_complex():
        return False
    if not (source.is_floating_point() or source.is_complex()):
        return False
    limits, values = torch.iinfo(result.dtype), source.real.double().trunc()
    return ~((values >= limits.min) & (values < float(limits.max + 1)))


def sign_of_nan(call: Invocation) -> Tensor | bool:
    """Where an operator reads the sign of a NaN, which no arithmetic has to keep."""
    signed = call.arguments.get({"signbit": "self", "copysign": "other"}.get(call.name, ""))
    return signed.isnan() if isinstance(signed, Tensor) else False


def tied_indices(call: Invocation, indices: Tensor) -> Tensor | bool:
    """Which of the `indices` that an operator returned could as well point at an equal value."""
    if call.name not in PICKS_ALONG_DIM | PICKS_IN_WINDOW or call.get("stable"):
        return False
    values = call.arguments["self"]
    if not values.dim() or not values.numel() or not indices.numel():
        return False
    # A NaN wins a maximum, even against infinity.
    ranks = torch.unique(values.double().nan_to_num(1e308, 1e307), return_inverse=True)[1]
    if call.name in PICKS_IN_WINDOW:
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
