"""The interpreter and environment of a worker process."""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from harness.errors import InputError
from harness.protocol.command import PATH
from harness.protocol.messages import Availability
from harness.protocol.names import BackendName
from harness.runner.cache import kernel_folder


def find_interpreter(python: str, option: str = "--python") -> str:
    """An executable, or the one of a virtual environment."""
    path = Path(python).expanduser()
    found = shutil.which(
        path / "bin/python" if (path / "pyvenv.cfg").exists() else os.path.expanduser(python)
    )
    if found is None:
        raise InputError(f"{option} {python}: no such executable")
    return os.path.abspath(found)


def split_choice(text: str) -> tuple[str, str]:
    """The parts of `BACKEND=VALUE`. For a plain `VALUE`, the first is empty."""
    backend, _, value = text.rpartition("=")
    return ("", text) if not backend or os.path.exists(text) else (backend, value)


class Interpreters:
    """Which interpreter runs each backend. A backend's stages follow it, unless they have their own."""

    def __init__(self, choices: Sequence[str] = ()) -> None:
        chosen = {name: find_interpreter(python) for name, python in map(split_choice, choices)}
        self._default = chosen.pop("", sys.executable)
        stages = {s: python for name, python in reversed(chosen.items()) for s in _below(name)}
        self._chosen = stages | chosen

    def of(self, backend: str) -> str:
        return self._chosen.get(backend) or self._chosen.get(
            BackendName.parse(backend).path, self._default
        )


def _below(backend: str) -> list[str]:
    name = BackendName.parse(backend)
    return [
        *name.stages,
        "contiguous",
        "eager",
        *(["decompositions"] if "inductor" in (name.path, *name.stages) else []),
    ]


def worker_environment(python: str, backend: str) -> dict[str, str]:
    return interpreter_environment(python) | backend_environment(backend)


def interpreter_environment(python: str) -> dict[str, str]:
    environment = {
        "TORCHINDUCTOR_CACHE_DIR": str(kernel_folder()),
        "TF_CPP_MIN_LOG_LEVEL": "2",
        "SYMPY_CACHE_SIZE": "20000",  # inductor asks sympy the same things in case after case
        **os.environ,
        # A process with threads cannot be forked safely, and one core per job keeps --jobs honest.
        "OMP_NUM_THREADS": "1",
        "MKL_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        "PYTHONHASHSEED": "0",
        # Asking CUDA itself whether there is a device would make the forks unable to use it.
        "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
    }
    if python == sys.executable:  # so that it can import what a test or a notebook can
        environment[PATH] = os.pathsep.join(sys.path)
    return environment


def backend_environment(backend: str) -> dict[str, str]:
    """A GPU is hidden from a backend on the CPU, or dynamo opens it to save its random state."""
    name = BackendName.parse(backend)
    is_on_cpu = name.device.startswith("cpu") if name.device else not name.registration.picks_device
    return {"CUDA_VISIBLE_DEVICES": ""} if is_on_cpu else {}


def script_environment(
    python: str, backend: Availability, graph_caches: str = ""
) -> dict[str, str]:
    """A worker's, with what a worker would set up for itself.

    The graph caches are on only in the empty folder `graph_caches`, where no other case has been.
    """
    off = dict.fromkeys(("TORCHINDUCTOR_FX_GRAPH_CACHE", "TORCHINDUCTOR_AUTOGRAD_CACHE"), "0")
    folder = graph_caches or backend.kernel_cache
    return {
        "PJRT_DEVICE": "CPU",
        **({"TORCHINDUCTOR_VEC_ISA_OK": "1"} if backend.builds_every_isa else {}),
        **worker_environment(python, backend.backend),
        **({"TORCHINDUCTOR_CACHE_DIR": folder} if folder else {}),
        **({} if graph_caches else off),
    }
