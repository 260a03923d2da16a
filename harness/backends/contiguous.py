"""Eager on the odd layout, against eager on dense copies of the inputs. It finds eager's own bugs."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from harness.backends.base import Backend
from harness.ir.layout import Layout
from harness.oracle.arithmetic import differing
from harness.oracle.contract import Contract
from harness.oracle.frames import Frame
from harness.oracle.loading import describe_error
from harness.oracle.tensors import has_memory, layout_of, read, storage_key, tensors_in, version_of

# With these, another layout is another program.
_READS_LAYOUT = frozenset({
    "as_strided", "as_strided_", "as_strided_copy", "as_strided_scatter", "resize_", "resize_as_",
    "set_", "__set__", "stride", "storage_offset", "is_contiguous", "is_set_to", "data_ptr",
    "storage", "untyped_storage", "dim_order", "unsqueeze_", "squeeze_", "t_", "transpose_",
})  # fmt: skip
_NEED_A_LAYOUT = frozenset({"view", "view_as", "view_as_real", "view_as_complex", "view_copy"})
_DECLARED = ("contiguous", "more than one element of the written-to", "single memory location")


class Contiguous(Backend):
    contract = Contract(layout="none", aliasing=False, input_metadata=False, inference_mode=False)

    def connect(self) -> None:
        self._dense, self._odd = _Watch(), _Watch()
        self._frames: list[Frame] = []

    def as_reference(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        watch = self._dense = _Watch()

        def on_dense_copies(*arguments: Any) -> Any:
            frame = Frame.of(arguments)
            copies = [_dense_copy(tensor) for tensor in frame.tensors]
            before = [read(copy) for copy in copies]
            with watch:
                result = fn(*frame.with_tensors(copies))
            # Not by version: batch norm updates its statistics without counting a write.
            for tensor, copy, old in zip(frame.tensors, copies, before, strict=True):
                if copy.shape == tensor.shape and differing(read(copy), old).any():
                    watch.writes.add(storage_key(tensor))
                    if _is_writable(tensor):
                        tensor.copy_(copy)
            return result

        return on_dense_copies

    def place(self, frames: list[Frame]) -> list[Frame]:
        self._frames = super().place(frames)
        return self._frames

    def around(self) -> contextlib.AbstractContextManager[Any]:
        stack = contextlib.ExitStack()
        stack.enter_context(super().around())
        stack.enter_context(self._odd)
        return stack

    def unfair(self) -> str:
        calls = [*self._dense.calls, *self._odd.calls]
        if named := sorted({name for name, _ in calls} & _READS_LAYOUT):
            return f"its meaning depends on the layout, through {named[0]}"
        for frame in self._frames:
            for tensor, placed in zip(frame.tensors, frame.placed, strict=True):
                if has_memory(tensor) and storage_key(tensor) != storage_key(
                    frame.storages[placed.storage]
                ):
                    return "it points an input at other memory"
        if not (self._dense.writes or self._odd.writes):
            return ""
        # As in x.reshape(-1).add_(1), which writes to x or to a copy.
        for (name, dense), (_, odd) in zip(self._dense.calls, self._odd.calls, strict=False):
            if dense != odd:
                return f"it writes, and whether {name} copies depends on the layout"
        for frame in self._frames:
            shared = len({placed.storage for placed in frame.placed}) < len(frame.placed)
            written = (
                t for t in frame.tensors if has_memory(t) and storage_key(t) in self._odd.writes
            )
            if (shared and self._odd.writes) or not all(map(_is_writable, written)):
                return "it writes to memory that its inputs share, which copies do not"
        return ""

    def not_executed(self, *, raised: bool) -> str:
        layouts = [placed.layout for frame in self._frames for placed in frame.placed]
        tensors = [tensor for frame in self._frames for tensor in frame.tensors]
        lazy = any(t.is_conj() or t.is_neg() or t._is_zerotensor() for t in tensors)
        if not lazy and all(layout == Layout.dense(layout.shape) for layout in layouts):
            return "its inputs are dense already"
        return ""

    def refusal(self, error: BaseException) -> str:
        text = describe_error(error)
        asked_for = bool(self._odd.calls) and self._odd.calls[-1][0] in _NEED_A_LAYOUT
        inner_view = "view size is not compatible" in text  # an op's own .view(), which is a bug
        return text if asked_for or (not inner_view and any(p in text for p in _DECLARED)) else ""


class _Watch(TorchFunctionMode):
    """Notes each function, whether it returned a view of an argument, and what it wrote to."""

    def __init__(self) -> None:
        self.calls: list[tuple[str, bool]] = []
        self.writes: set[int] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        given = [tensor for tensor in tensors_in((args, kwargs)) if has_memory(tensor)]
        versions = [version_of(tensor) for tensor in given]
        self.calls.append((name, False))
        result = func(*args, **(kwargs or {}))
        homes = {storage_key(tensor) for tensor in given}
        self.calls[-1] = (
            name,
            any(has_memory(t) and storage_key(t) in homes for t in tensors_in(result)),
        )
        self.writes.update(
            storage_key(t) for t, was in zip(given, versions, strict=True) if version_of(t) != was
        )
        return result


def _dense_copy(tensor: Tensor) -> Tensor:
    if tensor.layout != torch.strided:
        return tensor
    return (
        tensor.new_zeros(tensor.shape)
        if tensor._is_zerotensor()
        else tensor.clone(memory_format=torch.contiguous_format)
    )


def _is_writable(tensor: Tensor) -> bool:
    layout = layout_of(tensor)
    return not layout.repeats_addresses
