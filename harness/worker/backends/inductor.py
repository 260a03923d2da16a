"""torch.compile's default backend, and its variants."""

import contextlib
import importlib.util
import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import torch._dynamo
import torch._functorch.config
import torch._inductor.config

from harness.errors import UnavailableError
from harness.protocol.names import DYNAMIC
from harness.worker.backends.compiler.compiled import Compiled, warm_up_with
from harness.worker.backends.compiler.shortcuts import remember_instruction_sets
from harness.worker.backends.interface.backend import Setup
from harness.worker.backends.interface.devices import hidden_accelerators, require_device
from harness.worker.backends.interface.switches import Switches
from harness.worker.oracle.calls.loading import Loaded
from harness.worker.oracle.contract import Contract
from harness.worker.patches import patch

_CONFIG = "torch._inductor.config"
_SLOW_IMPORTS = (
    "compile_fx",
    "codegen.triton",
    "scheduler",
    "select_algorithm",
    "fx_passes.post_grad",
)


class Inductor(Compiled):
    contract = Contract(layout="order")
    options = ("COMPILE", "COMPILE['mode']", "COMPILE['options']")
    builds_every_isa = False
    has_caches = True
    generates_cpp = True
    _fallback_random: bool | None = None  # among the options of the case

    def prepare(self) -> None:
        require_device(self.device)
        require_compilers(self.device)
        self.builds_every_isa = remember_instruction_sets()  # a GPU's graph has C++ kernels too
        if self.device == "cpu":
            self.batches = self.generates_cpp and not self.name.config.get("cpp_wrapper")
            self.takes_extra_calls = not self.emulated
        self.settings = {f"{_CONFIG}.{key}": value for key, value in self.name.config.items()}
        if self.settings:
            self.imports.append(_CONFIG)
        super().prepare()
        if torch._inductor.config.freezing:
            self.contract = replace(self.contract, gradients=False, grad_mode=False)

    def warm_up(self) -> None:
        if self.device == "cpu":
            super().warm_up()
            return
        # Inductor registers its patterns once, for the devices that it sees, so it must not run.
        with hidden_accelerators():
            warm_up_with("aot_eager")
        for module in _SLOW_IMPORTS:
            importlib.import_module(f"torch._inductor.{module}")

    def try_device(self) -> None:
        for device in (self.device, "cpu"):  # so that no case waits for the C++ headers
            warm_up_with("inductor", device)

    def start(self, setup: Setup) -> None:
        self._fallback_random = (setup.loaded.options.get("options") or {}).get("fallback_random")
        self.contract = replace(self.contract, same_draws=False)
        super().start(setup)

    def note_graph(self, module: torch.fx.GraphModule) -> None:
        """The setting is read now, because the case's context may make it."""
        if self._fallback_random or torch._inductor.config.fallback_random:
            self.contract = replace(self.contract, same_draws=self._fallback_random is not False)
        super().note_graph(module)

    def compile_options(self, loaded: Loaded) -> dict[str, Any]:
        dynamic = {"dynamic": True} if DYNAMIC in self.name.settings else {}
        return super().compile_options(loaded) | dynamic

    @contextlib.contextmanager
    def switched(self, switches: Switches) -> Iterator[None]:
        generates_cpp = self.generates_cpp and self.device == "cpu"
        with super().switched(switches), switches.of_inductor(generates_cpp=generates_cpp):
            yield

    def keep_artifacts(self, folder: Path) -> None:
        super().keep_artifacts(folder)
        patch(f"{_CONFIG}:trace.enabled", True)
        patch(f"{_CONFIG}:trace.debug_dir", str(folder))


def require_compilers(device: str) -> None:
    require_cxx()
    if device.partition(":")[0] not in ("cuda", "xpu"):
        return
    if importlib.util.find_spec("triton") is None:
        raise UnavailableError(f"on {device} it needs Triton; install the one that torch asks for")
    choices = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    if not any(map(shutil.which, choices)):
        raise UnavailableError(f"Triton needs a C compiler, and {choices[0]!r} was not found")


def require_cxx() -> str:
    compiler = os.environ.get("CXX", "g++")
    if not shutil.which(compiler):
        raise UnavailableError(
            f"it needs a C++ compiler and {compiler!r} was not found; "
            "install one (apt install g++), or point CXX at it"
        )
    return compiler
