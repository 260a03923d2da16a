"""Reads a backend's own choices from its results, where those are an open answer unchanged."""

from collections import defaultdict
from collections.abc import Sequence

import torch

from harness.worker.oracle.answers.answer import Answer
from harness.worker.oracle.calls.observe import Observation
from harness.worker.oracle.tensors import assign, strided


def recovered(
    shadowed: Sequence[Observation], actual: Sequence[Observation], *, draws: bool
) -> dict[int, Answer]:
    """By the serial of the operator call. Random numbers are among them only with `draws`."""
    found: dict[int, Answer] = defaultdict(dict)
    for ours, theirs in zip(shadowed, actual, strict=False):
        results = dict(theirs.fields)
        for key, own in ours.fields:
            origin = own.tolerance.origin if own.tolerance else None
            values = results[key].values if key in results else None
            if origin is None or values is None or own.values is None or "neg" in own.flags:
                continue
            if origin.is_draw and not draws:
                continue
            if (values.shape, values.dtype) != (own.values.shape, origin.dtype):
                continue
            size = max(own.layout.extent, origin.layout.extent)
            flat, known = values.new_zeros(size), values.new_zeros(size, dtype=torch.bool)
            assign(strided(flat, own.layout), values.conj() if "conj" in own.flags else values)
            strided(known, own.layout).fill_(True)
            if strided(known, origin.layout).all():
                found[origin.serial].setdefault(origin.position, strided(flat, origin.layout))
    return dict(found)
