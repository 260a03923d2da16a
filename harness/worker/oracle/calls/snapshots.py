"""One value at one moment, in the form in which values are compared."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from harness.ir.tensors.dtypes import ITEMSIZE
from harness.ir.tensors.layout import Layout
from harness.protocol.verdict import Spot
from harness.worker.oracle.calls.subclasses import tensor_parts, type_of
from harness.worker.oracle.shadow.marks import Tolerance
from harness.worker.oracle.shadow.memory import Shadow
from harness.worker.oracle.shadow.tolerances import tolerance_of, tolerance_of_numbers
from harness.worker.oracle.tensors import is_wrapper, layout_of, read, unobserved

STRUCTURE, CLOSED = "the structure of ", "the type of "  # as `contents` begins its names


class Label(NamedTuple):
    name: str
    spot: Spot


@dataclass(frozen=True, slots=True)
class Snapshot:
    """`values` is None for something that is not numeric, or whose parts have the values."""

    name: str
    spot: Spot
    values: Tensor | None
    dtype: str  # as `type_of` gives it
    layout: Layout = Layout((), ())  # noqa: RUF009 (frozen)
    flags: tuple[str, ...] = ()
    is_view: bool = False
    is_number: bool = False  # of Python or numpy
    text: str = ""
    tolerance: Tolerance | None = None
    device: str = "cpu"
    is_unchanged: bool = False  # a plain value that the call has left alone

    @property
    def is_untracked(self) -> bool:
        return self.tolerance is not None and self.tolerance.is_untracked

    def may_be_view_of(self, other: "Snapshot") -> bool:
        """Whether the two are linked by a reshape whose copy stands for a view."""
        mine, theirs = (s.tolerance.family if s.tolerance else 0 for s in (self, other))
        return mine != 0 and mine == theirs


def snapshots(values: Mapping[Label, Any], shadow: Shadow | None) -> list[Snapshot]:
    """Of each value and its parts. A tensor with several names is read once."""
    taken: dict[int, Snapshot] = {}
    found, named = [], list(_with_parts(values))
    for label, value in named:
        if id(value) not in taken:
            take = _of_tensor if isinstance(value, Tensor) else _of_plain_value
            taken[id(value)] = take(label, value, shadow)
        found.append(replace(taken[id(value)], name=label.name, spot=label.spot))
    return found


def text_of(value: Any) -> str:
    """Equal for equal plain values of one type."""
    if isinstance(value, str):
        return value
    if isinstance(value, torch.Generator):  # a backend may take more numbers from it, or fewer
        return "a generator"
    if isinstance(value, set | frozenset):
        return f"{{{', '.join(sorted(map(repr, value)))}}}"
    return repr(value.tolist() if hasattr(value, "tolist") else value)


def _with_parts(values: Mapping[Label, Any]) -> Iterator[tuple[Label, Any]]:
    for (name, spot), value in values.items():
        yield Label(name, spot), value
        with unobserved():
            parts = tensor_parts(value)
        for suffix, part in parts.items():
            yield Label(name + suffix, replace(spot, part=suffix)), part


def _of_tensor(label: Label, tensor: Tensor, shadow: Shadow | None) -> Snapshot:
    with unobserved():
        tensor = tensor.trigger_wait() if hasattr(tensor, "trigger_wait") else tensor
        flags = {
            "requires_grad": tensor.requires_grad,
            "conj": tensor.is_conj(),
            "neg": tensor.is_neg(),
        }
        found = Snapshot(
            *label,
            None,
            type_of(tensor),
            layout_of(tensor),
            tuple(flag for flag, on in flags.items() if on),
            tensor._is_view() or tensor.is_inference(),  # which keep no record of it
            device=str(tensor.device),
        )
        parts = tensor_parts(tensor).items() if is_wrapper(tensor) else ()
        if any(suffix[0] == "." and isinstance(part, Tensor) for suffix, part in parts):
            return found
        is_padding = label.spot.group == "storage"
        tolerance = tolerance_of(tensor, shadow, is_padding=is_padding) if shadow else None
        return replace(found, values=read(tensor), tolerance=tolerance)


def _of_plain_value(label: Label, value: Any, shadow: Shadow | None) -> Snapshot:
    if isinstance(value, torch.device):  # it is compared as a tensor's is
        return Snapshot(*label, None, type_of(value), device=str(value))
    may_be_numbers = isinstance(
        value, int | float | complex | list | tuple | np.ndarray | np.generic
    )
    numbers = np.asarray(value) if may_be_numbers else None
    if numbers is None or numbers.dtype.name not in ITEMSIZE:
        none = torch.zeros((), dtype=torch.uint8, device="cpu")  # only what has escaped decides it
        tolerance = Tolerance(none, escaped=shadow.escapes.least) if shadow else None
        return Snapshot(*label, None, type_of(value), text=text_of(value), tolerance=tolerance)
    values = torch.tensor(numbers.copy(), device="cpu")
    tolerance = tolerance_of_numbers(values, shadow) if shadow else None
    kind = numbers.dtype.name if isinstance(value, np.ndarray | np.generic) else type_of(value)
    layout = Layout.dense(numbers.shape)
    return Snapshot(*label, values, kind, layout, is_number=True, tolerance=tolerance)
