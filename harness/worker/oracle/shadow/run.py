"""Runs eager again, op by op, and keeps the shadow memory up to date.

It is slow, so it runs only after values have been seen to differ.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from harness.worker.oracle.answers.choices import Choices
from harness.worker.oracle.shadow import undefined
from harness.worker.oracle.shadow.memory import Shadow
from harness.worker.oracle.shadow.operators import Invocation, ShadowRunError
from harness.worker.oracle.shadow.trace import Trace
from harness.worker.oracle.tensors import (
    has_memory,
    tensors_in,
)


class ShadowRun(TorchDispatchMode):
    def __init__(self, shadow: Shadow, choices: Choices) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._shadow, self._choices = shadow, choices
        self._serial = 1_000_003 * choices.wanted.noise_seed
        self._leaf_overlaps = False

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        call = Invocation.bind(func, args, kwargs or {})
        if call.has_wrapper:
            return NotImplemented  # the subclass unwraps them, and its own calls come here
        self._leaf_overlaps |= undefined.has_overlapping_leaf(call)
        self._shadow.splits_gradient |= self._leaf_overlaps and call.name.startswith(
            "aten::as_strided"
        )
        if is_passed_on(call):
            with plain_dispatch():
                for tensor in filter(has_memory, tensors_in(args)):
                    self._shadow.entry(tensor)  # before resize_ grows a storage
            return func(*args, **(kwargs or {}))
        self._serial += 1
        if call.may_assert:
            with plain_dispatch():
                call.check_on_cpu()
        try:
            with plain_dispatch():
                trace = Trace(call, self._shadow, self._choices, self._serial)
        except Exception as error:
            func(*args, **(kwargs or {}))  # arguments that eager rejects are the case's own error
            raise ShadowRunError(f"{func}: {error!r}") from error
        result = func(*args, **(kwargs or {}))
        try:
            with plain_dispatch():
                trace.finish(result)
        except Exception as error:
            raise ShadowRunError(f"{func}: {error!r}") from error
        return result


def is_passed_on(call: Invocation) -> bool:
    """Whether it computes no values. A DTensor plans its calls on fake tensors."""
    is_faked = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None
    return is_faked or call.moves_nothing or any(t.is_meta for t in call.tensors)


@contextlib.contextmanager
def plain_dispatch() -> Iterator[None]:
    """A dispatch mode runs below the keys that apply a tensor's conjugate and negative bits."""
    exclude, keys = torch._C._SetExcludeDispatchKeyGuard, torch._C.DispatchKey
    with (
        torch._C._DisableAutocast(),
        torch._C.DisableTorchFunction(),
        exclude(keys.Conjugate, False),
        exclude(keys.Negative, False),
    ):
        yield
