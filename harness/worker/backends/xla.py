"""torch_xla's lazy tensors, with functionalization on."""

import contextlib
import ctypes
import importlib
import importlib.util
import multiprocessing
import os
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from harness.errors import UnavailableError
from harness.ir.case import Case
from harness.protocol.names import BackendName
from harness.worker.backends.interface.backend import Backend
from harness.worker.backends.interface.placement import Placement
from harness.worker.backends.interface.refusals import (
    declared,
    holds_cpu_tensor,
    lacks_kernel,
    misplaced,
    tracing_limit,
)
from harness.worker.backends.interface.route import Imported, Route
from harness.worker.oracle.calls.frames import Frame, move_module, upload
from harness.worker.oracle.calls.loading import describe_error
from harness.worker.oracle.calls.sequence import Turn
from harness.worker.oracle.contract import Contract
from harness.worker.oracle.tensors import carve, layout_of, tensors_in

_INSTALL = "the xla extra brings it, or: pip install torch==2.9.0 torch_xla==2.9.0"


class _Uploading(Placement):
    """Uploading a view would make it dense and unalias it, so the views are made on the device."""

    def function(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        if isinstance(fn, torch.nn.Module):
            move_module(fn, _device(), self.frames)
        return fn

    def frames(self, frames: list[Frame]) -> list[Frame]:
        for frame in frames:
            frame.require_plain()
            frame.require_one_type_per_storage()
        uploaded = zip(frames, upload(frames, _device()), strict=True)
        return [
            f.rebuilt(flats, lambda flat, t: carve(flat, layout_of(t))) for f, flats in uploaded
        ]


class Xla(Backend):
    contract = Contract(layout="none")
    barrier = Route(Imported("torch_xla:sync"), {"wait": True})

    def __init__(self, name: BackendName) -> None:
        super().__init__(name)
        self.placement = _Uploading(self.device, "cpu", "xla", "uploaded")
        self.imports.append("torch_xla")
        self._executions = 0
        self._entered = False
        self._fallbacks: set[str] = set()
        self._artifacts: Path | None = None

    def prepare(self) -> None:
        if self.name.device:
            os.environ["PJRT_DEVICE"] = self.name.device.upper()
        os.environ.setdefault("PJRT_DEVICE", "CPU")
        os.environ["XLA_DISABLE_FUNCTIONALIZATION"] = "0"
        self._xla = _import_xla()
        self._metrics = importlib.import_module("torch_xla.debug.metrics")
        self.versions = {"torch_xla": self._xla.__version__, "device": os.environ["PJRT_DEVICE"]}
        if self._hides_strides():
            self.properties.append(
                "every tensor reports row-major strides and offset 0, so these are not compared"
            )
        else:
            self.contract = Contract()
            self.properties.append("this release reports real strides, so they are compared")

    def _hides_strides(self) -> bool:
        """Asked in a child, because the forks of a process that has used the device hang."""

        def check() -> None:
            view = torch.zeros(3, 4).to(_device())[1:].t()
            os._exit(10 + (layout_of(view) == layout_of(torch.zeros(4, 2))))

        child = multiprocessing.get_context("fork").Process(target=check)
        child.start()
        child.join()
        if child.exitcode not in (10, 11):
            raise UnavailableError(f"torch_xla cannot open PJRT_DEVICE={os.environ['PJRT_DEVICE']}")
        return child.exitcode == 11

    def begin(self, case: Case) -> None:
        super().begin(case)
        # Autograd counts the devices at its first backward pass, which would be eager's.
        torch.zeros(1).to(_device())
        self._executions, self._entered, self._fallbacks = 0, False, set()

    def is_reusable(self, error: BaseException | None) -> bool:
        return error is None  # a graph that failed stays pending, and fails the next sync too

    def __call__(self, turn: Turn, frame: Frame) -> tuple[Any, Frame]:
        with self.around():
            result = self._function(*frame.arguments)
            self._save_hlo([*tensors_in(result), *frame.storages])
        return result, frame

    @contextlib.contextmanager
    def around(self) -> Iterator[None]:
        """Counts only the case's own work: making the inputs and reading back execute graphs too."""
        self.barrier()
        self._metrics.clear_all()
        self._entered = True
        with torch.device(_device()):
            yield
        self.barrier()
        # Each graph that is launched bumps one of these at once. ExecuteTime arrives from another
        # thread, sometimes too late, and sometimes after the clearing for an earlier graph.
        for counter in ("CachedCompile", "UncachedCompile"):
            self._executions += self._metrics.counter_value(counter) or 0
        self._fallbacks.update(self._metrics.executed_fallback_ops())

    def not_executed(self, *, raised: bool) -> str:
        if self._executions or (raised and self._entered):
            return ""
        return "XLA executed no computation"

    def refusal(self, error: BaseException) -> str:
        if holds_cpu_tensor(error):
            return misplaced(error)
        is_missing = lacks_kernel(error) or "UNIMPLEMENTED" in str(error)
        return declared(error) if is_missing else tracing_limit(error)

    def notes(self) -> list[str]:
        ops = ", ".join(sorted(self._fallbacks))
        return [f"fell back to the CPU for {ops}"] if ops else []

    def keep_artifacts(self, folder: Path) -> None:
        self._artifacts = folder

    def _save_hlo(self, tensors: list[Tensor]) -> None:
        if self._artifacts:
            on_xla = [tensor for tensor in tensors if tensor.device.type == "xla"]
            count = len(list(self._artifacts.glob("call_*.hlo")))
            text = self._xla._XLAC._get_xla_tensors_hlo(on_xla)
            (self._artifacts / f"call_{count + 1}.hlo").write_text(text)


def _device() -> Any:
    return importlib.import_module("torch_xla").device()


def _import_xla() -> Any:
    if importlib.util.find_spec("torch_xla") is None:
        raise UnavailableError(f"torch_xla is not installed; {_INSTALL}")
    # torch_xla links libpython, which the loader often cannot find from a virtual environment.
    folder, library = sysconfig.get_config_vars("LIBDIR", "INSTSONAME")
    with contextlib.suppress(OSError):
        ctypes.CDLL(f"{folder}/{library}")
    try:
        return importlib.import_module("torch_xla")
    except (ImportError, OSError) as error:
        cause = f"torch_xla does not import beside torch {torch.__version__}"
        raise UnavailableError(f"{cause} ({describe_error(error)}); {_INSTALL}") from None
