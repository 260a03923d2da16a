"""Inductor's Triton generator, whose kernels are interpreted on the CPU."""

import importlib.util
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch._inductor import metrics
from torch._inductor.runtime.runtime_utils import cache_dir

from harness.backends.inductor import Inductor
from harness.errors import EmulationError, UnavailableError
from harness.oracle.frames import Frame
from harness.oracle.loading import Loaded, innermost
from harness.oracle.observe import Observation
from harness.oracle.schedule import Turn
from harness.protocol.names import SM90, BackendName

_TUNINGS = 3
# Where a decision for a GPU leads inductor to ask the device itself.
_NEEDS_GPU = ("no NVIDIA driver", "No CUDA GPUs", "not compiled with CUDA", "active drivers")


class InductorTriton(Inductor):
    generates_cpp = False

    def __init__(self, name: BackendName) -> None:
        super().__init__(name)
        self.emulated = torch.device(self.device).type == "cpu"
        self.has_caches = not self.emulated  # they hold compiled kernels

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

        from harness.backends.interpreter import decisions
        from harness.backends.interpreter.launch import Launcher

        os.environ.setdefault("TRITON_CACHE_DIR", f"{cache_dir()}/triton")
        self._launcher = Launcher()
        self._launcher.install()
        decisions.decide_as_for_a_gpu()
        self.contract = replace(self.contract, repeats=_TUNINGS)
        self.versions["triton"] = triton.__version__
        self.properties.append("Triton's interpreter runs its kernels on the CPU, not on a GPU")
        super().prepare()
        decisions.require_every_decision()
        self._launcher.compiles = SM90 in self.name.settings

    def warm_up(self) -> None:
        super().warm_up()
        if self.emulated:
            torch.compile(lambda x: ((x + 1).sum(1), x[0, :3].sum()))(torch.ones(3, 40))

    @property
    def script_device(self) -> str:
        return "cuda" if self.emulated else self.device

    def start(self, fn: Callable[..., Any], loaded: Loaded, expected: list[Observation]) -> None:
        metrics.generated_kernel_count = 0
        if self.emulated:
            self._launcher.reset()
        super().start(fn, loaded, expected)

    def __call__(self, turn: Turn) -> tuple[Any, Frame]:
        if self.emulated:
            self._launcher.tuning = turn.repeat
        return super().__call__(turn)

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
