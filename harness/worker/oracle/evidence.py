"""What people are shown of two observations: every field side by side, and storage pictures."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor

from harness.ir.tensors.layout import Placed
from harness.protocol.requests import Field
from harness.protocol.verdict import Picture
from harness.worker.oracle.arithmetic import differing
from harness.worker.oracle.calls.loading import describe_error
from harness.worker.oracle.calls.observe import Observation
from harness.worker.oracle.tensors import strided
from harness.worker.oracle.values import preview

_WIDTH = 32


def fields(call: int, expected: Observation, actual: Observation) -> Iterator[Field]:
    want, got = dict(_properties(expected)), dict(_properties(actual))
    for name in {**want, **got}:
        yield Field(call, name, want.get(name, "-"), got.get(name, "-"))


def _properties(seen: Observation) -> Iterator[tuple[str, str]]:
    yield "raises", describe_error(seen.error) if seen.error else "no"
    for output in seen.outputs:
        yield f"{output.name} dtype", output.dtype
        if output.values is not None:
            yield f"{output.name} shape", str(output.layout.shape)
            yield f"{output.name} stride", str(output.layout.stride)
            yield f"{output.name} offset", str(output.layout.offset)
            yield f"{output.name} flags", ", ".join(output.flags) or "none"
            shared = sorted(other for name, other in seen.sharing if name == output.name)
            yield f"{output.name} shares storage with", ", ".join(shared) or "nothing"
        yield (
            f"{output.name} values",
            output.text if output.values is None else preview(output.values),
        )
    after = ((s, "afterwards") for s in (*seen.inputs, *seen.storages, *seen.state))
    for snapshot, what in (*after, *((s, "gradient") for s in seen.gradients)):
        if snapshot.values is not None:
            yield f"{snapshot.name} {what}", preview(snapshot.values)


def pictures(
    call: int,
    placed: list[Placed],
    expected: Observation,
    actual: Observation,
    wrong: Mapping[tuple[int, str], Tensor],
) -> Iterator[Picture]:
    """Each storage: the views on it, which elements each side changed, and which are `wrong`."""
    for number, before in enumerate(expected.before):
        sides = [_after(seen, number, before) for seen in (expected, actual)]
        written = [differing(before, after) for after in sides]
        views = [(at, p) for at, p in enumerate(placed) if p.storage == number]
        apart = torch.zeros(len(before), dtype=torch.bool)
        if (padding := wrong.get((call, f"storage {number}"))) is not None:
            apart = padding.clone() if padding.shape == apart.shape else apart
        for at, view in views if len(expected.inputs) == len(placed) else ():
            now, mask = expected.inputs[at], wrong.get((call, expected.inputs[at].name))
            if mask is not None and (view.storage_size, now.layout) == (len(apart), view.layout):
                apart[strided(torch.arange(len(apart)), view.layout)[mask]] = True
        focus = apart if apart.any() else expected.covered[number]
        first = int(focus.to(torch.uint8).argmax()) if len(focus) > _WIDTH else 0
        window = range(start := max(0, first - 4), min(len(before), start + _WIDTH))
        scale = [p.storage_size / max(len(before), 1) for _, p in views]
        spots = [p.layout.footprint() for _, p in views]
        cells = ""
        for at in window:
            owners = [
                v[0] for v, s, k in zip(views, spots, scale, strict=True) if s >> int(at * k) & 1
            ]
            cells += "*" if len(owners) > 1 else chr(ord("A") + owners[0] % 26) if owners else "."
        want = "".join("w" if written[0][at] else "." for at in window)
        got = "".join("X" if apart[at] else "w" if written[1][at] else "." for at in window)
        yield Picture(call, number, window.start, len(before), cells, want, got)


def _after(seen: Observation, number: int, before: Tensor) -> Tensor:
    after = seen.storages[number].values if seen.storages else None
    return after if after is not None and after.shape == before.shape else before
