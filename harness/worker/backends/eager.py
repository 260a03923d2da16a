"""Eager as a backend: `fn` against the case's `reference`, or a device against the CPU."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from harness.ir.case import Case
from harness.protocol.names import BackendName
from harness.worker.backends.interface.backend import Backend, Setup
from harness.worker.backends.interface.refusals import declared, holds_cpu_tensor, misplaced
from harness.worker.backends.interface.route import Route
from harness.worker.oracle.calls.frames import Frame
from harness.worker.oracle.calls.sequence import Turn
from harness.worker.oracle.cuda_conventions import AsOnCuda, as_on_cuda
from harness.worker.oracle.tensors import tensors_in

_ONE_DRIVER = "other than `gels` is not supported"


class Eager(Backend):
    _has_reference = False
    _has_used_device = False

    def __init__(self, name: BackendName) -> None:
        super().__init__(name)
        if self.device != "cpu":
            self.placement = replace(self.placement, reference_device="cpu", inputs="moved")

    def begin(self, case: Case) -> None:
        super().begin(case)
        AsOnCuda.has_intervened = False

    def as_reference(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        return as_on_cuda(fn) if self.device.startswith("cuda") else fn

    def reference_route(self) -> Route:
        return Route(as_on_cuda if AsOnCuda.has_intervened else None)

    def start(self, setup: Setup) -> None:
        self._has_reference = setup.loaded.reference is not None
        self._has_used_device = False
        super().start(setup)

    def __call__(self, turn: Turn, frame: Frame) -> tuple[Any, Frame]:
        self._has_used_device |= bool(frame.tensors)
        result, frame = super().__call__(turn, frame)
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
