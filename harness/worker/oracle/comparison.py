"""Two observations of a call side by side, and the diffs between the values of one field."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from harness.protocol.verdict import Diff, Kind
from harness.worker.oracle import values
from harness.worker.oracle.calls.observe import Observation
from harness.worker.oracle.calls.snapshots import STRUCTURE, Snapshot
from harness.worker.oracle.contract import Contract
from harness.worker.oracle.shadow.marks import UNDEFINED, Mark
from harness.worker.oracle.values import Excess

Pair = tuple[Snapshot, Snapshot]
KINDS = {  # of a difference in the values of each group
    "outputs": Kind.VALUES,
    "inputs": Kind.MUTATION,
    "storages": Kind.GUARD,
    "state": Kind.MUTATION,
    "gradients": Kind.GRAD,
}
_MOST_MARKS = 128
_LONGEST_TEXT = 200


@dataclass(slots=True)
class Comparison:
    call: int
    expected: Observation
    actual: Observation
    contract: Contract
    device: str  # the type of the backend's
    left_out: list[tuple[str, str]] = field(default_factory=list)  # why, and of which field
    has_compared: bool = False  # any element of a result, a gradient or what the call wrote
    elements: dict[tuple[int, str], Tensor] = field(default_factory=dict)  # those that are wrong

    def diff(self, kind: Kind, of: Snapshot, want: object, got: object, note: str = "") -> Diff:
        sides = (f"{side!s:.{_LONGEST_TEXT}}" for side in (want, got))
        found = Diff(kind, of.name, next(sides), next(sides), self.call, note, spots=(of.spot,))
        is_tangent = kind in (Kind.VALUES, Kind.MUTATION) and " tangent" in of.spot.part
        return replace(found, kind=Kind.GRAD, shown_as=kind) if is_tangent else found

    def pairs(self, group: str) -> list[Pair]:
        """A gradient or a tangent that only one side has is zero on the other."""
        want, got = ({s.name: s for s in getattr(x, group)} for x in (self.expected, self.actual))
        for name in sorted(want.keys() ^ got.keys()):
            snapshot = want.get(name) or got[name]
            owner = name.removesuffix(".grad").removesuffix(" tangent")
            is_shared = owner != name and (owner in want) == (owner in got)
            if is_shared and snapshot.values is not None and self.contract.gradients:
                zero = replace(snapshot, values=torch.zeros_like(snapshot.values), tolerance=None)
                want, got = want | {name: want.get(name, zero)}, got | {name: got.get(name, zero)}
        return [(snapshot, got[name]) for name, snapshot in want.items() if name in got]

    @property
    def state(self) -> list[Pair]:
        return [pair for pair in self.pairs("state") if not all(s.is_unchanged for s in pair)]

    @property
    def inputs(self) -> list[Pair]:
        pairs = self.pairs("inputs")
        if self.contract.input_metadata:
            return pairs
        moved = self.expected.repointed
        return [
            (want, got)
            for want, got in pairs
            if want.layout == got.layout and want.name not in moved
        ]

    def is_shape_undefined(self, want: Snapshot, got: Snapshot) -> bool:
        escaped = want.tolerance.escaped if want.tolerance else Mark.MOVED
        if escaped in UNDEFINED and want.layout.shape != got.layout.shape:
            self.left_out.append((UNDEFINED[escaped], want.name))
        return escaped in UNDEFINED

    def value_diffs(
        self, kind: Kind, want: Snapshot, got: Snapshot, only: Tensor | None = None
    ) -> Iterator[Diff]:
        if not self.contract.values:
            return
        if want.values is None or got.values is None:
            yield from self._text_diffs(kind, want, got)
        elif want.values.shape == got.values.shape and want.dtype == got.dtype:
            actual = got.values if only is None else got.values.where(only, want.values)
            mismatch = values.judge(want.values, actual, want.tolerance)
            name = field_name(kind, want.name)
            self.left_out += [(why, name) for why in mismatch.left_out]
            self.has_compared |= _is_compared(kind, want)
            if mismatch.wrong.where.any():
                self.elements[self.call, name] = mismatch.wrong.where
                wrong = replace(mismatch.wrong, plain=mismatch.wrong.plain and only is None)
                yield self._excess_diff(kind, want, actual, wrong)
            elif mismatch.imprecise and mismatch.imprecise.where.any():
                diff = self._excess_diff(kind, want, actual, mismatch.imprecise)
                yield replace(diff, kind=Kind.PRECISION, shown_as=kind)

    def _text_diffs(self, kind: Kind, want: Snapshot, got: Snapshot) -> Iterator[Diff]:
        if want.text == got.text or want.dtype != got.dtype:
            return
        diff = self.diff(kind, want, want.text, got.text)
        is_shape = want.name.startswith(STRUCTURE) or want.name.endswith(" row shapes")
        if want.tolerance and want.tolerance.escaped in UNDEFINED:
            self.left_out.append((UNDEFINED[want.tolerance.escaped], want.name))
        elif is_shape and kind == Kind.VALUES:
            yield replace(diff, kind=Kind.SHAPE, shown_as=kind)
        else:
            yield diff

    def _excess_diff(self, kind: Kind, want: Snapshot, actual: Tensor, excess: Excess) -> Diff:
        assert want.values is not None
        diff = self.diff(kind, want, *values.describe(want.values, actual, excess))
        marks = "".join(".X"[bit] for bit in excess.where.flatten()[:_MOST_MARKS].tolist())
        diff = replace(diff, shape=tuple(actual.shape), count=int(excess.where.sum()), marks=marks)
        diff = replace(diff, checksum=values.checksum(want.values, actual, excess.where))
        index, allowed = values.worst_element(want.values, actual, excess)
        return diff if excess.plain else replace(diff, element=index, allowed=allowed)


def field_name(kind: Kind, name: str) -> str:
    return f"the gradient of {name}" if kind == Kind.GRAD else name


def _is_compared(kind: Kind, want: Snapshot) -> bool:
    if want.tolerance is None or kind == Kind.GUARD:
        return False
    is_result = kind != Kind.MUTATION or want.tolerance.is_written
    return is_result and bool((want.tolerance.marks <= Mark.PLAUSIBLE).any())
