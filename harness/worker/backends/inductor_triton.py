"""Inductor's Triton generator, whose kernels are interpreted on the CPU."""

import importlib.util
import os
from dataclasses import replace
from typing import Any

import torch
from torch._inductor import metrics
from torch._inductor.runtime.runtime_utils import cache_dir

from harness.errors import EmulationError, UnavailableError
from harness.protocol.names import SM90, BackendName
from harness.protocol.warm_up import REDUCTIONS
from harness.worker.backends.inductor import Inductor
from harness.worker.backends.interface.backend import Setup
from harness.worker.oracle.calls.frames import Frame
from harness.worker.oracle.calls.loading import innermost
from harness.worker.oracle.calls.sequence import Turn
from harness.worker.patches import patch
from harness.worker.warm_up import compile_once

_TUNINGS = 3
# Where a decision for a GPU leads inductor to ask the device itself.
_NEEDS_GPU = ("no NVIDIA driver", "No CUDA GPUs", "not compiled with CUDA", "active drivers")


class InductorTriton(Inductor):
    generates_cpp = False

    def __init__(self, name: BackendName) -> None:
        super().__init__(name)
        self.emulated = torch.device(self.device).type == "cpu"
        self.has_caches = not self.emulated  # they hold compiled kernels
        if self.emulated:
            self.placement = replace(self.placement, script_device="cuda")

    def prepare(self) -> None:
        if not self.emulated:
            super().prepare()
            return
        if importlib.util.find_spec("triton") is None:
            raise UnavailableError(
                "it needs Triton, which comes with a CUDA build of torch and with the `xla` extra; "
                "beside a CPU build, pip install the triton that its release names"
            )
        import triton

        from harness.worker.backends.interpreter import decisions
        from harness.worker.backends.interpreter.launch import Launcher

        os.environ.setdefault("TRITON_CACHE_DIR", f"{cache_dir()}/triton")
        self._launcher = Launcher()
        self._launcher.install()
        decisions.decide_as_for_a_gpu()
        self.contract = replace(self.contract, repeats=_TUNINGS)
        self.versions["triton"] = triton.__version__
        self.properties.append("Triton's interpreter runs its kernels on the CPU, not on a GPU")
        super().prepare()
        self._launcher.compiles = SM90 in self.name.settings

    def warm_up(self) -> None:
        super().warm_up()
        if self.emulated:
            compile_once(REDUCTIONS, "inductor")

    def start(self, setup: Setup) -> None:
        patch("torch._inductor.metrics:generated_kernel_count", 0)
        if self.emulated:
            self._launcher.reset()
        super().start(setup)

    def __call__(self, turn: Turn, frame: Frame) -> tuple[Any, Frame]:
        if self.emulated:
            self._launcher.tuning = turn.repeat
        return super().__call__(turn, frame)

    def not_executed(self, *, raised: bool) -> str:
        if reason := super().not_executed(raised=raised):
            return reason
        if self._launcher.launches if self.emulated else metrics.generated_kernel_count:
            return ""
        return (
            "the case raises before a Triton kernel has run"
            if raised
            else "it needs no Triton kernel"
        )

    def refusal(self, error: BaseException) -> str:
        cause = innermost(error)
        if isinstance(cause, EmulationError):
            return f"beyond the emulation: {cause}"
        if self.emulated and any(phrase in str(cause) for phrase in _NEEDS_GPU):
            return "beyond the emulation: inductor asks for the GPU itself"
        return super().refusal(error)
