"""Gets a backend ready in this process, and describes the machine it is on."""

import ctypes
import importlib
import json
import os
import pkgutil
import platform
import sys
import warnings
from dataclasses import replace

import torch

from harness.codec import decode
from harness.errors import InputError, UnavailableError
from harness.protocol.messages import Availability
from harness.protocol.names import BackendName
from harness.protocol.preload import PRELOAD, Preload
from harness.worker.backends.interface.backend import Backend
from harness.worker.backends.interface.capabilities import Batching, BuildsCpp, Declaring
from harness.worker.backends.interface.devices import is_gpu_open, torch_module_for
from harness.worker.oracle.answers.choices import Choices
from harness.worker.oracle.calls.loading import describe_error
from harness.worker.oracle.calls.preloaded import preload
from harness.worker.oracle.shadow.memory import Shadow
from harness.worker.oracle.shadow.run import ShadowRun
from harness.worker.oracle.shadow.tolerances import tolerance_of
from harness.worker.oracle.values import judge
from harness.worker.own_sources import own_sources
from harness.worker.patches import patch, require_expected
from harness.worker.process.fingerprints import compiler_fingerprint, key_kernel_cache
from harness.worker.process.surviving import Death, surviving
from harness.worker.warm_up import WARM_UP

_M_PERTURB = -6
_TRIAL_SECONDS = 600


def open_backend(text: str) -> tuple[Backend | None, Availability]:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    name = BackendName.parse(text)
    if os.getcwd() not in sys.path:  # for a user's modules
        sys.path.append(os.getcwd())
    try:
        if name.device_module:
            importlib.import_module(name.device_module)
        kernels = key_kernel_cache()
        asked = decode(Preload, json.loads(os.environ.get(PRELOAD, "{}")))
        preload(asked.imports, asked.op_files)
        _keep_shape_guards_in_python()
        backend: Backend = pkgutil.resolve_name(name.registration.path)(name)
        backend.prepare()
        if WARM_UP.is_complete:
            require_expected()
        _warm_oracle()
    except InputError as error:
        return None, Availability(text, str(error), misnamed=True)
    except UnavailableError as error:
        return None, Availability(text, str(error))
    except Exception as error:  # most often a private API that has moved
        cause = f"it does not start on torch {torch.__version__}: {describe_error(error)}"
        return None, Availability(text, cause)
    environment = {
        "torch": str(torch.__version__),
        "python": platform.python_version(),
        "platform": platform.platform(),
        "cpu": torch.backends.cpu.get_cpu_capability(),
        "device": backend.device,
        "compiler_sources": compiler_fingerprint(),
        **backend.versions,
    }
    return backend, Availability(
        text,
        emulated=backend.emulated,
        environment=environment,
        properties=tuple(backend.properties),
        batches=isinstance(backend, Batching) and backend.batches,
        builds_every_isa=isinstance(backend, BuildsCpp) and backend.builds_every_isa,
        python=sys.executable,
        kernel_cache=kernels,
        torch_folder=os.path.dirname(torch.__file__),
        only=backend.only if isinstance(backend, Declaring) else (),
        without=backend.without if isinstance(backend, Declaring) else (),
        warm_up_error=WARM_UP.error,
        sources=own_sources([*asked.imports, *filter(None, [name.path.rpartition(":")[0]])]),
    )


def tried_on_device(backend: Backend, found: Availability) -> Availability:
    """`found` with the device's name, or with why no case could run there."""

    def attempt() -> Availability:
        try:
            torch.ones(1, device=backend.device).cpu()
            if isinstance(backend, BuildsCpp):
                backend.try_device()
        except Exception as error:
            return unusable(f"fails: {describe_error(error)}")
        name = getattr(torch_module_for(backend.device), "get_device_name", None)
        hardware = {"gpu": name(backend.device)} if name else {}
        return replace(found, environment=found.environment | hardware)

    def unusable(cause: object) -> Availability:
        """As a failed warm-up, it keeps a run from passing even if the backend was not named."""
        missing = f"on {backend.device}, a first small program {cause}"
        return Availability(found.backend, missing, warm_up_error=missing)

    if not backend.placement.moves_inputs or backend.device.startswith("cpu"):
        return found
    [tried] = [attempt()] if is_gpu_open() else surviving([attempt], _TRIAL_SECONDS)
    return unusable(tried) if isinstance(tried, Death) else tried


def _keep_shape_guards_in_python() -> None:
    """On 2.9 dynamo builds them with g++, at 10 s for each fork. Eager's `cond` has them too."""
    patch("torch._dynamo.config:enable_cpp_symbolic_shape_guards", False, since=(2, 7))


def _warm_oracle() -> None:
    """The shadow run's first use imports much of torch. Do that once, and not in every fork."""
    with ShadowRun(Shadow(), Choices()):
        ramp = torch.arange(3.0).mul_(1.1)
    torch.broadcast_shapes((1,), (2,))  # imports the shape checks that a backward pass uses
    judge(ramp, ramp + 1, tolerance_of(ramp, Shadow()))


def poison_fresh_memory() -> None:
    """Have glibc fill what it hands out, so that reading uninitialised memory shows every time."""
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    if mallopt:
        mallopt(_M_PERTURB, 0xA5)
