"""The coordinator's handle on one fork server."""

import collections
import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Protocol

from harness.protocol.messages import Availability, from_line

_STARTUP_SECONDS = 900
_IDLE_SECONDS = 3.0  # about what a new context and its first kernels cost
_REQUESTS_PER_FORK = 200  # so that whatever a compiler leaks is given back


class Process(Protocol):
    pid: int

    def poll(self) -> int | None: ...
    def wait(self, timeout: float | None = None) -> int: ...
    def last_words(self) -> str: ...  # of whatever was to start it


Start = Callable[[str, str, int, IO[bytes]], Process]


@dataclass(slots=True, eq=False)
class Fork:
    """A process that takes requests on `channel`, and exits when that closes."""

    channel: socket.socket
    log: IO[bytes]
    answered: int = 0
    is_reusable: bool = False
    has_context: bool = False  # on a GPU, where it takes hundreds of megabytes

    def close(self) -> None:
        self.channel.close()
        self.log.close()


class ForkServer:
    def __init__(self, python: str, backend: str, start: Start) -> None:
        self._python, self._backend = python, backend
        self._lock = threading.Lock()
        self._availability: Availability | None = None
        self._idle: collections.deque[Fork] = collections.deque()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed in close)
        self._control, theirs = socket.socketpair()
        with theirs:
            self._process = start(python, backend, theirs.fileno(), self._log)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def availability(self) -> Availability:
        """Waits until the process is warm, or has given up."""
        with self._lock:
            if self._availability is None:
                self._availability = self._greeting()
            return self._availability

    def _greeting(self) -> Availability:
        self._control.settimeout(_STARTUP_SECONDS)
        try:
            with self._control.makefile("rb") as lines:
                found: Availability = from_line(lines.readline())[1]
                return found
        except (OSError, ValueError):
            cause = last_line(self._log) or self._process.last_words() or "it printed nothing"
        if "No module named" in cause:
            cause += "; workers need torch and numpy"
        missing = f"{self._python} could not start a worker: {cause}"
        return Availability(self._backend, missing, misnamed=self._python != sys.executable)

    @contextlib.contextmanager
    def borrow(self, *, fresh: bool = False) -> Iterator[Fork]:
        """An idle fork, or a new one. It is kept for later if it is still reusable afterwards."""
        try:
            fork = self._fork() if fresh else self._idle.pop()
        except IndexError:
            fork = self._fork()
        try:
            yield fork
        except BaseException:
            fork.is_reusable = False
            raise
        finally:
            if fork.is_reusable and fork.answered < _REQUESTS_PER_FORK:
                self._idle.append(fork)
                if fork.has_context:
                    timer = threading.Timer(_IDLE_SECONDS, self._retire, [fork, fork.answered])
                    timer.daemon = True
                    timer.start()
            else:
                fork.close()

    def _retire(self, fork: Fork, answered: int) -> None:
        """Unless it has had work since."""
        with contextlib.suppress(ValueError, RuntimeError):
            if fork.answered == answered:
                self._idle.remove(fork)
                fork.close()

    def _fork(self) -> Fork:
        log = tempfile.TemporaryFile()  # noqa: SIM115 (the fork owns it)
        ours, theirs = socket.socketpair()
        with theirs, self._lock:
            socket.send_fds(self._control, [b"j"], [theirs.fileno(), log.fileno()])
        return Fork(ours, log)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        if self._availability is not None:  # it is listening, and first kills its forks
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(5)
        if self.is_alive:
            # On SIGTERM a compiler removes its half-written output, which would spoil the cache.
            signal_group(self._process.pid, signal.SIGTERM)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(1)
            signal_group(self._process.pid, signal.SIGKILL)
            self._process.wait()
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop().close()
        self._control.close()
        self._log.close()


def signal_group(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, number)


def last_line(log: IO[bytes]) -> str:
    """The last thing that a process said, other than Python's dump of its stack."""
    size = os.fstat(log.fileno()).st_size
    text = os.pread(log.fileno(), 65536, max(0, size - 65536)).decode(errors="replace")
    lines = text.partition("Fatal Python error")[0].strip().splitlines()
    return lines[-1].strip()[:300] if lines else ""
