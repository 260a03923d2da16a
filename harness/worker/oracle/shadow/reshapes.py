"""Has `reshape` and its kin take the choice that eager does not: a copy for a view, or the reverse."""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from harness.ops.op import Tag
from harness.worker.oracle.shadow.marks import Mark
from harness.worker.oracle.shadow.memory import Shadow
from harness.worker.oracle.shadow.operators import op_behind
from harness.worker.oracle.tensors import has_memory, layout_of, storage_key, tensors_in, unobserved


class Reshapes(TorchFunctionMode):
    """The shadow run cannot see them: by the time it is called, they are a view or a clone.

    Where no strides can give a view, a copy stands for one, and each write goes to both.
    """

    def __init__(self, shadow: Shadow, reversed_at: Collection[int] = ()) -> None:
        self._shadow, self._reversed_at = shadow, reversed_at
        self._links: list[tuple[Tensor, Tensor]] = []
        self.met: list[str] = []  # the label of each, in order

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        op = op_behind(func)
        if Tag.VIEW_OR_COPY in op.tags:
            source = tensors_in((args, kwargs))[0]
            if has_memory(source) and has_memory(result) and source.numel():
                self.met.append(op.label)
                if len(self.met) - 1 in self._reversed_at:
                    result = self._reversed(source, result)
        self._pass_on_writes()
        return result

    def _reversed(self, source: Tensor, result: Tensor) -> Tensor:
        if storage_key(source) == storage_key(result):
            return result.clone(memory_format=torch.contiguous_format)
        with unobserved():
            self._shadow.note_view(source, result)
        self._links += [(source, result), (result, source)]
        return result

    def _pass_on_writes(self) -> None:
        pending, done = list(self._shadow.written), set(self._shadow.written)
        while pending:
            key = pending.pop()
            for origin, target in self._links:
                if storage_key(origin) == key and storage_key(target) not in done:
                    self._mirror(origin, target)
                    pending.append(storage_key(target))
            done.update(pending)
        self._shadow.written.clear()

    def _mirror(self, origin: Tensor, target: Tensor) -> None:
        if layout_of(target).repeats_addresses:
            with unobserved():
                self._shadow.set_marks(target, torch.tensor(Mark.OVERLAP, dtype=torch.uint8))
        elif origin.numel() == target.numel():
            is_leaf = (
                target.requires_grad and (target if target._base is None else target._base).is_leaf
            )
            (target.detach() if is_leaf else target).copy_(origin.reshape(target.shape))
