"""torch.compile's default backend, and its variants."""

import functools
import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import torch._dynamo
import torch._functorch.config
import torch._inductor.config

from harness.backends.compiled import Compiled
from harness.backends.shortcuts import remember_instruction_sets
from harness.errors import InputError, UnavailableError
from harness.oracle.contract import Contract
from harness.oracle.loading import Loaded
from harness.protocol.names import DYNAMIC, BackendName

_CONFIG = "torch._inductor.config"


class Inductor(Compiled):
    contract = Contract(layout="order")
    takes_options = True
    has_caches = True

    def prepare(self) -> None:
        if self.device == "cpu":
            require_cxx()
            self.builds_every_isa = remember_instruction_sets()
            self.batches = not self.emulated and not self.name.config.get("cpp_wrapper")
        self.settings = {f"{_CONFIG}.{key}": value for key, value in self.name.config.items()}
        self.imports += [_CONFIG] * bool(self.settings)
        for setting, value in self.settings.items():
            _configure(setting, value, self.name)
        if torch._inductor.config.freezing:
            self.contract = replace(self.contract, gradients=False, grad_mode=False)
        super().prepare()

    def compile_options(self, loaded: Loaded) -> dict[str, Any]:
        dynamic = {"dynamic": True} if DYNAMIC in self.name.settings else {}
        return super().compile_options(loaded) | dynamic

    def keep_artifacts(self, folder: Path) -> None:
        super().keep_artifacts(folder)
        torch._inductor.config.trace.enabled = True
        torch._inductor.config.trace.debug_dir = str(folder)


def _configure(setting: str, value: object, name: BackendName) -> None:
    _, *groups, last = setting.split(".")
    try:
        owner = functools.reduce(getattr, groups, torch)
        getattr(owner, last)
    except AttributeError:
        cause = f"torch {torch.__version__} has no {setting}"
        raise InputError(f"backend {name}: {cause}") from None
    setattr(owner, last, value)


def require_cxx() -> str:
    compiler = os.environ.get("CXX", "g++")
    if not shutil.which(compiler):
        raise UnavailableError(
            f"it needs a C++ compiler and {compiler!r} was not found; "
            "install one (apt install g++), or point CXX at it"
        )
    return compiler
