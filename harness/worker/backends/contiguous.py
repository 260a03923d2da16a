"""Eager on the odd layout, against eager on dense copies of the inputs. It finds eager's own bugs."""

import contextlib
import linecache
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_map_only

from harness.ir.tensors.layout import Layout
from harness.ops.op import Op, Tag
from harness.protocol.verdict import Kind
from harness.worker.backends.interface.backend import Backend, Setup
from harness.worker.backends.interface.refusals import declared
from harness.worker.backends.interface.route import Imported, Route
from harness.worker.oracle.arithmetic import differing
from harness.worker.oracle.as_if import on_copies, on_dense_copies
from harness.worker.oracle.calls.observe import Observation
from harness.worker.oracle.contract import Contract
from harness.worker.oracle.shadow.operators import op_behind
from harness.worker.oracle.tensors import (
    has_memory,
    layout_of,
    read,
    storage_key,
    tensors_in,
    version_of,
)

_OVERLAP = "to a single memory location"  # how eager refuses a write to memory that overlaps


class Contiguous(Backend):
    contract = Contract(
        layout="none",
        aliasing=False,
        input_metadata=False,
        side_effects=False,
        # Under no_grad a view takes the flag of its base, and a dense copy has another base.
        requires_grad=False,
        inference_mode=False,
    )
    reference_input = Route(
        Imported("torch:clone"), {"memory_format": Imported("torch:contiguous_format")}
    )

    def reference_route(self) -> Route:
        return Route(on_dense_copies)

    def short_routes(self, route: Route, expected: list[Observation]) -> tuple[Route, Route]:
        if any(seen.roots for seen in expected):  # the incoming gradients need copies too
            return self.reference_route(), route
        return Route(on_copies), route

    def start(self, setup: Setup) -> None:
        self._odd, self._frames = _Watch(self.case.custom_ops), setup.frames
        super().start(setup)

    def as_reference(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        watch = self._dense = _Watch(self.case.custom_ops)

        def watched(*copies: Any) -> Any:
            tensors = [tensor for tensor in tensors_in(copies) if has_memory(tensor)]
            before = [read(tensor) for tensor in tensors]
            with watch:
                result = fn(*copies)
            # Not by version: batch norm updates its statistics without counting a write.
            with _disable_current_modes():  # or the shadow run takes this for the case's own branch
                for tensor, old in zip(tensors, before, strict=True):
                    if tensor.shape == old.shape and differing(read(tensor), old).any():
                        watch.writes.add(storage_key(tensor))
            return result

        return on_dense_copies(watched)

    def around(self) -> contextlib.AbstractContextManager[Any]:
        stack = contextlib.ExitStack()
        stack.enter_context(super().around())
        stack.enter_context(self._odd)
        return stack

    def unfair(self) -> str:
        if named := sorted(self._dense.layout_readers | self._odd.layout_readers):
            return f"its meaning depends on the layout, through {named[0]}"
        if self._odd.absorbs_nan:
            return "a zero tensor times NaN or an infinity is 0, where dense zeros give NaN"
        if self._dense.hides_draws:
            return "a custom op draws random numbers, in an order that may depend on the layout"
        for frame in self._frames:
            for tensor, placed in zip(frame.tensors, frame.placed, strict=True):
                if has_memory(tensor) and storage_key(tensor) != storage_key(
                    frame.storages[placed.storage]
                ):
                    return "it points an input at other memory"
                if tensor.shape != placed.layout.shape and storage_key(tensor) in self._odd.writes:
                    return "it resizes an input, which then covers other parts of its storage"
        if not (self._dense.writes or self._odd.writes):
            return ""
        # As in x.reshape(-1).add_(1), which writes to x or to a copy.
        is_excused = not self.case.custom_ops or self._dense.has_written or self._odd.has_written
        for (op, dense), (_, odd) in zip(self._dense.calls, self._odd.calls, strict=False):
            if dense != odd and is_excused:
                return f"it writes, and whether {op.label} copies depends on the layout"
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

    def kind_of(self, error: BaseException) -> Kind:
        """A user's op may refuse a layout with a clean error."""
        frames = reversed(traceback.extract_tb(error.__traceback__))
        line = next((f.line or "" for f in frames if f.filename == self.case.filename), "")
        is_own = any(f"{spelling}(" in line for spelling in self.case.custom_ops)
        is_clean = is_own and "INTERNAL ASSERT" not in str(error)
        return Kind.REJECTED_LAYOUT if is_clean else Kind.ERROR

    def refusal(self, error: BaseException) -> str:
        """Only an op whose documentation asks for a layout may refuse one."""
        asked_for = bool(self._odd.calls) and Tag.NEEDS_LAYOUT in self._odd.calls[-1][0].tags
        overlaps = self._odd.may_overlap and _OVERLAP in str(error)
        return declared(error) if asked_for or overlaps else ""


class _Watch(TorchFunctionMode):
    """Notes each function, whether it returned a view of an argument, and what it wrote to.

    What a user's op does inside excuses nothing: that op is to give one result on every layout.
    """

    def __init__(self, custom_ops: Sequence[str]) -> None:
        self._custom_ops = custom_ops
        self.layout_readers: set[str] = set()
        self.has_written = False
        self.calls: list[tuple[Op, bool]] = []
        self.writes: set[int] = set()
        self.may_overlap = False  # the operands of the latest call
        self.hides_draws = False  # where the shadow run cannot see them
        self.absorbs_nan = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # Eager's `cond` and its kin go through dynamo, whose own calls are not the case's.
        if torch.compiler.is_compiling() or _is_dynamo(sys._getframe(1).f_globals):
            return func(*args, **(kwargs or {}))
        op = op_behind(func)
        given = [tensor for tensor in tensors_in((args, kwargs)) if has_memory(tensor)]
        versions = [version_of(tensor) for tensor in given]
        self.calls.append((op, False))
        if Tag.READS_LAYOUT in op.tags and not self._is_in_custom_op():
            self.layout_readers.add(op.label)
        homes = {storage_key(tensor) for tensor in given}
        self.may_overlap = len(homes) < len(given) or not all(map(_is_writable, given))
        is_opaque = not op.name.startswith(("aten::", "generated::"))
        state = torch.get_rng_state() if is_opaque else None
        result = func(*args, **(kwargs or {}))
        if state is not None:
            with _disable_current_modes():
                self.hides_draws |= not torch.equal(state, torch.get_rng_state())
        self.absorbs_nan |= _absorbs_nan(func, args, kwargs or {}, result)
        self.calls[-1] = (
            op,
            any(has_memory(t) and storage_key(t) in homes for t in tensors_in(result)),
        )
        pairs = zip(given, versions, strict=True)
        written = {storage_key(tensor) for tensor, was in pairs if version_of(tensor) != was}
        self.writes |= written
        self.has_written |= bool(written) and not self._is_in_custom_op()
        return result

    def _is_in_custom_op(self) -> bool:
        stack = traceback.walk_stack(sys._getframe()) if self._custom_ops else ()
        lines = (linecache.getline(frame.f_code.co_filename, at) for frame, at in stack)
        return any(f"{spelling}(" in line for line in lines for spelling in self._custom_ops)


def _absorbs_nan(func: Any, args: Any, kwargs: Any, result: Any) -> bool:
    """Whether the call made a zero tensor of another, where dense zeros would have given NaN."""
    if not (_is_zero_tensor(result) and any(map(_is_zero_tensor, tensors_in((args, kwargs))))):
        return False
    with _disable_current_modes(), torch.no_grad():
        args, kwargs = tree_map_only(_is_zero_tensor, Tensor.clone, (args, kwargs))
        return bool(func(*args, **kwargs).isnan().any())


def _is_zero_tensor(value: Any) -> bool:
    return isinstance(value, Tensor) and value._is_zerotensor()


def _is_dynamo(caller: dict[str, Any]) -> bool:
    is_tracing = torch._guards.CompileContext.try_get() is not None
    return is_tracing or caller.get("__name__") == "torch._dynamo.utils"


def _is_writable(tensor: Tensor) -> bool:
    layout = layout_of(tensor)
    return not layout.repeats_addresses
