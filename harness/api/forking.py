"""Workers forked from the caller, for a callable that cannot be pickled."""

import contextlib
import multiprocessing
import os
import subprocess
from collections.abc import Iterable
from typing import IO

from harness.errors import InputError
from harness.protocol.names import BackendName
from harness.runner.launch import worker_environment
from harness.worker.backends.interface.devices import hidden_accelerators, is_gpu_open
from harness.worker.patches import patch


def require_forkable(name: str, held: object, backends: Iterable[str]) -> None:
    """`held` is a part of the callable `name` that cannot be pickled."""
    devices = (BackendName.parse(backend).device for backend in backends)
    if is_gpu_open() and any(device.partition(":")[0] not in ("", "cpu") for device in devices):
        raise InputError(
            f"{name}: it holds a {type(held).__name__}, which cannot be pickled, and no fork of this "
            "process can use the GPU that it has opened; write it as a case file"
        )


class ForkedServer:
    """A fork server that starts as a copy of this process, and so has the callable already."""

    def __init__(self, python: str, backend: str, control: int, log: IO[bytes]) -> None:
        environment = worker_environment(python, backend)
        hides_gpu = is_gpu_open() or environment.get("CUDA_VISIBLE_DEVICES") == ""
        arguments = (environment, backend, control, log.fileno(), hides_gpu)
        self._process = multiprocessing.get_context("fork").Process(target=_serve, args=arguments)
        self._process.start()
        self.pid = self._process.pid or 0

    def poll(self) -> int | None:
        return self._process.exitcode

    def wait(self, timeout: float | None = None) -> int:
        self._process.join(timeout)
        if self._process.exitcode is None:
            raise subprocess.TimeoutExpired("a fork server", timeout or 0)
        return self._process.exitcode

    def last_words(self) -> str:
        return ""


def _serve(
    environment: dict[str, str], backend: str, control: int, log: int, hides_gpu: bool
) -> None:
    os.setsid()
    os.environ.update(environment)
    os.dup2(log, 1)
    os.dup2(log, 2)
    from harness.worker.process import fork_server

    patch("torch._inductor.config:compile_threads", 1)  # the environment came too late for this
    with hidden_accelerators() if hides_gpu else contextlib.nullcontext():
        fork_server.main(backend, str(control))
