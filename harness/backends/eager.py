"""Eager as a backend: `fn` against the case's `reference`, or a device against the CPU."""

from collections.abc import Callable
from typing import Any

from harness.backends.base import Backend, holds_cpu_tensor
from harness.backends.refusals import declared, misplaced
from harness.oracle.loading import Loaded
from harness.oracle.observe import Observation


class Eager(Backend):
    _has_reference = False

    @property
    def reference_device(self) -> str:
        return "cpu"

    def start(self, fn: Callable[..., Any], loaded: Loaded, expected: list[Observation]) -> None:
        self._has_reference = loaded.reference is not None
        super().start(fn, loaded, expected)

    def not_executed(self, *, raised: bool) -> str:
        if self.device == "cpu" and not self._has_reference:
            return "the case has no `reference`, so eager would be compared with itself"
        return ""

    def refusal(self, error: BaseException) -> str:
        if self.device == "cpu":
            return ""
        if holds_cpu_tensor(error):
            return misplaced(error)
        return declared(error) if isinstance(error, NotImplementedError) else ""
