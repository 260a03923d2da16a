"""Eager as a backend: `fn` against the case's `reference`, or a device against the CPU."""

from collections.abc import Callable
from typing import Any

import torch

from harness.backends.base import Backend, holds_cpu_tensor
from harness.backends.cuda_conventions import AsOnCuda, as_on_cuda
from harness.backends.refusals import declared, misplaced
from harness.backends.route import Route
from harness.oracle.frames import Frame
from harness.oracle.loading import Loaded
from harness.oracle.observe import Observation
from harness.oracle.schedule import Turn
from harness.oracle.tensors import tensors_in

_ONE_DRIVER = "other than `gels` is not supported"


class Eager(Backend):
    _has_reference = False
    _has_used_device = False

    @property
    def reference_device(self) -> str:
        return "cpu"

    def connect(self) -> None:
        AsOnCuda.has_intervened = False

    def as_reference(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        return as_on_cuda(fn) if self.device.startswith("cuda") else fn

    def route(self, loaded: Loaded, expected: list[Observation]) -> Route:
        self.reference_route = Route(as_on_cuda if AsOnCuda.has_intervened else None)
        return super().route(loaded, expected)

    def start(self, fn: Callable[..., Any], loaded: Loaded, expected: list[Observation]) -> None:
        self._has_reference = loaded.reference is not None
        self._has_used_device = False
        super().start(fn, loaded, expected)

    def __call__(self, turn: Turn) -> tuple[Any, Frame]:
        self._has_used_device |= bool(turn.frame.tensors)
        result, frame = super().__call__(turn)
        kind = torch.device(self.device).type
        self._has_used_device |= any(x.device.type == kind for x in tensors_in(result))
        return result, frame

    def not_executed(self, *, raised: bool) -> str:
        if self.device == "cpu" and not self._has_reference:
            return "the case has no `reference`, so eager would be compared with itself"
        if self.device != "cpu" and not (self._has_used_device or raised):
            return f"the case has no tensor on {self.device}"
        return ""

    def may_accept(self, error: BaseException) -> bool:
        return self.device != "cpu" and str(error) == "ZeroDivisionError"

    def refusal(self, error: BaseException) -> str:
        if self.device == "cpu":
            return ""
        if holds_cpu_tensor(error):
            return misplaced(error)
        is_declared = isinstance(error, NotImplementedError) or _ONE_DRIVER in str(error)
        return declared(error) if is_declared else ""
