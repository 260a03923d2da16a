"""Where the shadow run contradicts plain eager, plain eager is the reference.

Some operators go wrong under any dispatch mode, as they do under a compiler. `linalg.matrix_rank`
then leaves its `out=` alone, and the shadow run would vouch for the same mistake in a backend.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from harness.worker.oracle import values
from harness.worker.oracle.arithmetic import differing, is_inexact, magnitude, widen
from harness.worker.oracle.calls.observe import Observation
from harness.worker.oracle.calls.snapshots import Snapshot
from harness.worker.oracle.shadow.marks import Mark, Tolerance

Calls = Sequence[Observation]


def corrected(calls: Calls, plain: Calls, shadowed: Calls) -> list[Observation]:
    """`calls` of a shadow run, put right wherever `shadowed`, with eager's own choices, is wrong."""
    changed = list(map(_corrected_call, calls, plain, shadowed))
    return [*changed, *calls[len(changed) :]]


def _corrected_call(call: Observation, plain: Observation, shadowed: Observation) -> Observation:
    right, own = dict(plain.fields), dict(shadowed.fields)
    both = right.keys() & own.keys()
    return call.changed(lambda key, s: _corrected(s, right[key], own[key]) if key in both else s)


def _corrected(snapshot: Snapshot, plain: Snapshot, own: Snapshot) -> Snapshot:
    if snapshot.spot.group == "state" and _is_unrepeatable(plain, own):
        marks = torch.full(snapshot.layout.shape, Mark.UNREPEATABLE, dtype=torch.uint8)
        return replace(snapshot, tolerance=Tolerance(marks, escaped=Mark.UNREPEATABLE))
    if plain.values is None or own.values is None or own.tolerance is None:
        return snapshot
    if (own.values.shape, own.dtype) != (plain.values.shape, plain.dtype):
        return plain if own.tolerance.escaped <= Mark.ROUNDED else snapshot
    if own.tolerance.marks.shape != own.values.shape:
        return snapshot
    wrong = values.judge(own.values, plain.values, own.tolerance).wrong.where
    wrong &= own.tolerance.marks <= Mark.ROUNDED
    return _with_values(snapshot, plain.values, wrong) if wrong.any() else snapshot


def _is_unrepeatable(plain: Snapshot, own: Snapshot) -> bool:
    """As a time or an address is, and a counter in an imported module."""
    if plain.values is None or own.values is None:
        return plain.text != own.text
    if not plain.is_number or plain.values.shape != own.values.shape:
        return False
    is_open = own.tolerance is not None and own.tolerance.marks.max() > Mark.ROUNDED
    return not is_open and bool(differing(plain.values, own.values).any())


def _with_values(snapshot: Snapshot, plain: Tensor, where: Tensor) -> Snapshot:
    """Those elements keep their spread, or their relative spread if that is less."""
    old, tolerance = snapshot.values, snapshot.tolerance
    if old is None or tolerance is None or (old.shape, old.dtype) != (plain.shape, plain.dtype):
        return snapshot
    mark = Mark.ROUNDED if is_inexact(plain) else Mark.MOVED
    tolerance = replace(tolerance, marks=tolerance.marks.masked_fill(where, mark))
    if tolerance.truth is not None and tolerance.spread is not None and not tolerance.bits_of:
        share = (magnitude(plain) / magnitude(tolerance.truth)).nan_to_num(0).clamp(max=1)
        spread = torch.where(where, share * magnitude(tolerance.spread), tolerance.spread)
        truth = torch.where(where, widen(plain), tolerance.truth)
        tolerance = replace(tolerance, truth=truth, spread=spread)
    return replace(snapshot, values=torch.where(where, plain, old), tolerance=tolerance)
