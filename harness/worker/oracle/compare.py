"""Compares two observations of a call: one small check for each kind of divergence."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from torch import Tensor

from harness.ir.tensors.dtypes import ITEMSIZE
from harness.protocol.verdict import Diff, Kind
from harness.worker.oracle import values
from harness.worker.oracle.arithmetic import differing
from harness.worker.oracle.calls.loading import describe_error
from harness.worker.oracle.calls.snapshots import Snapshot
from harness.worker.oracle.comparison import KINDS, Comparison
from harness.worker.oracle.shadow.marks import UNDEFINED, Mark
from harness.worker.oracle.values import Excess


def diffs_of(comparison: Comparison) -> list[Diff]:
    return [diff for check in _CHECKS for diff in check(comparison)]


def _shape_diffs(c: Comparison) -> Iterator[Diff]:
    sides = c.expected, c.actual
    want_names, got_names = ([s.name for s in side.outputs if not s.spot.part] for side in sides)
    # Where both return objects, their structures are compared as values.
    if sorted(want_names) != sorted(got_names) and not all(s.returns_objects for s in sides):
        yield Diff(Kind.SHAPE, "the result", ", ".join(want_names), ", ".join(got_names), c.call)
    for want, got in (*c.pairs("outputs"), *c.inputs):
        if want.layout.shape != got.layout.shape and not c.is_shape_undefined(want, got):
            yield c.diff(Kind.SHAPE, want, want.layout.shape, got.layout.shape)


def _dtype_diffs(c: Comparison) -> Iterator[Diff]:
    for want, got in (*c.pairs("outputs"), *c.inputs):
        # What has no values stands for a tensor of any class.
        sides = {s.dtype if c.contract.values else s.dtype.split()[0] for s in (want, got)}
        if len(sides) > 1:
            yield c.diff(Kind.DTYPE, want, want.dtype, got.dtype)


def _device_diffs(c: Comparison) -> Iterator[Diff]:
    """Where eager stays on the CPU, the backend may be another device."""
    for group, kind in KINDS.items() if c.contract.values else ():
        for want, got in c.pairs(group):
            is_moved = (want.device, got.device.partition(":")[0]) == ("cpu", c.device)
            if want.device != got.device and not is_moved:
                note = f"it is on {got.device}, and eager's is on {want.device}"
                yield c.diff(kind, want, want.device, got.device, note * (want.values is not None))


def _attribute_diffs(c: Comparison) -> Iterator[Diff]:
    """Of a tensor that has lost one. Those that both sides have are compared as values."""
    for group in ("outputs", "inputs", "state") if c.contract.side_effects else ():
        names = {snapshot.name for snapshot in getattr(c.actual, group)}
        for want in getattr(c.expected, group):
            if want.spot.part.startswith(".") and want.name not in names:
                owner = want.name.removesuffix(want.spot.part)
                if any(a.name == owner and a.dtype == b.dtype for a, b in c.pairs(group)):
                    yield c.diff(KINDS[group], want, "an attribute", "none")


def _output_diffs(c: Comparison) -> Iterator[Diff]:
    for want, got in c.pairs("outputs"):
        yield from c.value_diffs(Kind.VALUES, want, got)


def _mutation_diffs(c: Comparison) -> Iterator[Diff]:
    for want, got in (*c.inputs, *c.state):
        yield from c.value_diffs(Kind.MUTATION, want, got)
    for want, got in c.state:
        sides = [f"{side.dtype} {side.layout.shape}" for side in (want, got)]
        if want.dtype != got.dtype or (
            sides[0] != sides[1] and not c.is_shape_undefined(want, got)
        ):
            yield c.diff(Kind.MUTATION, want, *sides)


def _guard_diffs(c: Comparison) -> Iterator[Diff]:
    for (want, got), covered in zip(c.pairs("storages"), c.expected.covered, strict=True):
        yield from c.value_diffs(Kind.GUARD, want, got, only=~covered)


def _gradient_diffs(c: Comparison) -> Iterator[Diff]:
    for want, got in c.pairs("gradients"):
        if (want.layout.shape, want.dtype) != (got.layout.shape, got.dtype):
            sides = (f"{side.dtype} {side.layout.shape}" for side in (want, got))
            yield c.diff(Kind.GRAD, want, *sides)
        yield from c.value_diffs(Kind.GRAD, want, got)


def _alias_diffs(c: Comparison) -> Iterator[Diff]:
    if not c.contract.aliasing:
        return
    pairs = {want.name: (want, got) for want, got in (*c.pairs("inputs"), *c.pairs("outputs"))}
    for names in sorted(c.expected.sharing ^ c.actual.sharing):
        if not all(name in pairs for name in names):
            continue
        if any(pairs[name][0].is_untracked for name in names):
            c.left_out.append((UNDEFINED[Mark.UNTRACKED], names[0]))
            continue
        lost = names in c.expected.sharing
        if not lost and pairs[names[0]][0].may_be_view_of(pairs[names[1]][0]):
            continue
        side = 0 if lost or c.contract.layout == "none" else 1
        a, b = (pairs[name][side] for name in names)
        # Disjoint parts of one storage cannot be told from separate tensors by writing to them.
        knows_layout = lost or c.contract.layout != "none"
        if _overlap(a, b) if knows_layout else a.layout.numel and b.layout.numel:
            words = (f"shares memory with {b.name}", f"does not share memory with {b.name}")
            want, got = words if lost else words[::-1]
            diff = c.diff(Kind.ALIAS, a, want, got, f"it {got}, unlike in eager")
            yield replace(diff, spots=(a.spot, b.spot))


def _overlap(a: Snapshot, b: Snapshot) -> bool:
    ours, theirs = (
        s.layout.in_bytes(ITEMSIZE.get(s.dtype.split()[0], 1)).footprint() for s in (a, b)
    )
    return bool(ours & theirs)


def _layout_diffs(c: Comparison) -> Iterator[Diff]:
    if c.contract.layout == "none":
        return
    of_inputs = {name for name, other in c.expected.sharing if other.startswith("input")}
    for want, got in (*c.pairs("outputs"), *c.inputs):
        a, b = want.layout, got.layout
        if a.shape != b.shape or not a.numel or want.spot.part:
            continue
        temporary = want.is_view and want.name.startswith("output") and want.name not in of_inputs
        if temporary and c.contract.layout == "order":
            comparable = not a.repeats_addresses
            if comparable and a.order != b.order:
                yield c.diff(Kind.STRIDE, want, a.stride, b.stride)
            continue
        if c.contract.strides and a.significant_strides != b.significant_strides:
            yield c.diff(Kind.STRIDE, want, a.stride, b.stride)
        if c.contract.offsets and a.offset != b.offset:
            yield c.diff(Kind.OFFSET, want, a.offset, b.offset)


def _flag_diffs(c: Comparison) -> Iterator[Diff]:
    held = {"requires_grad": c.contract.gradients and c.contract.requires_grad}
    for want, got in c.pairs("outputs"):
        changed = set() if want.spot.part else set(want.flags) ^ set(got.flags)
        if any(held.get(flag, c.contract.layout != "none") for flag in changed):
            yield c.diff(Kind.FLAGS, want, *(", ".join(s.flags) or "none" for s in (want, got)))


def _stale_diffs(c: Comparison) -> Iterator[Diff]:
    for want, got in c.pairs("outputs"):
        eager, later = c.expected.later.get(want.name), c.actual.later.get(want.name)
        if isinstance(later, BaseException):
            message = describe_error(later)
            yield replace(c.diff(Kind.STALE_OUTPUT, want, "readable", message), raised=True)
        elif isinstance(eager, Tensor) and later is not None:
            assert want.values is not None and got.values is not None
            if len({t.shape for t in (eager, later, want.values, got.values)}) > 1:
                continue
            changed = differing(got.values, later)
            # In eager too, a later call may write to memory that an output is a view of.
            if not changed.any() or differing(want.values, eager).any():
                continue
            if not any(map(want.may_be_view_of, c.expected.inputs)):
                old, new, how = values.describe(got.values, later, Excess(changed))
                yield c.diff(Kind.STALE_OUTPUT, want, old, new, f"after a later call, {how}")


_CHECKS: tuple[Callable[[Comparison], Iterator[Diff]], ...] = (
    _shape_diffs,
    _dtype_diffs,
    _device_diffs,
    _attribute_diffs,
    _output_diffs,
    _mutation_diffs,
    _guard_diffs,
    _gradient_diffs,
    _alias_diffs,
    _stale_diffs,
    _layout_diffs,
    _flag_diffs,
)
