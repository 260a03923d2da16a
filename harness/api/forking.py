"""Workers forked from the caller, for a callable that cannot be pickled."""

import multiprocessing
import os
import subprocess
from typing import IO

from harness.runner.launch import worker_environment


class ForkedServer:
    """A fork server that starts as a copy of this process, and so has the callable already."""

    def __init__(self, python: str, backend: str, control: int, log: IO[bytes]) -> None:
        arguments = (worker_environment(python, backend), backend, control, log.fileno())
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


def _serve(environment: dict[str, str], backend: str, control: int, log: int) -> None:
    os.setsid()
    os.environ.update(environment)
    os.dup2(log, 1)
    os.dup2(log, 2)
    import torch._inductor.config

    from harness.worker import fork_server

    torch._inductor.config.compile_threads = 1  # the environment came too late for this
    fork_server.main(backend, str(control))
