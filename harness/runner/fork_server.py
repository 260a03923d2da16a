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
from dataclasses import dataclass, field, replace
from typing import IO, Protocol

from harness.protocol.messages import Availability, from_line
from harness.protocol.warm_up import COLD, WARM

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
    has_failed: bool = False  # on a case, which may have corrupted it
    cases: list[str] = field(default_factory=list)  # the ids of those that it has compared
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
        self._start, self._is_closed, self._is_hanging = start, False, False
        self._launch(WARM)

    def _launch(self, word: bytes) -> None:
        self._control, theirs = socket.socketpair()
        self._control.settimeout(_STARTUP_SECONDS)
        self._control.sendall(word)
        with theirs:
            self._process = self._start(self._python, self._backend, theirs.fileno(), self._log)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def availability(self) -> Availability:
        """Waits until the process is warm, or has given up."""
        with self._lock:
            if self._availability is None:
                self._availability = self._first_greeting()
            return self._availability

    def _first_greeting(self) -> Availability:
        """One death may come from outside. After a second, the warm-up is the likeliest cause."""
        found, cause = self._greeting(), ""
        for word in (WARM, COLD):
            if found or self._is_closed or self._is_hanging:
                break
            cause = f"it ends the process ({self._last_words()})" if word == COLD else ""
            self._control.close()
            self._launch(word)
            found = self._greeting()
        if found:
            return replace(found, warm_up_error=cause or found.warm_up_error)
        cause = self._last_words()
        if "No module named" in cause:
            cause += "; workers need torch and numpy"
        missing = f"{self._python} could not start a worker: {cause}"
        return Availability(self._backend, missing, misnamed=self._python != sys.executable)

    def _greeting(self) -> Availability | None:
        try:
            with self._control.makefile("rb") as lines:
                found: Availability = from_line(lines.readline())[1]
                return found
        except (OSError, ValueError) as error:
            self._is_hanging = isinstance(error, TimeoutError)
            return None

    def _last_words(self) -> str:
        return last_line(self._log) or self._process.last_words() or "it printed nothing"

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

    def drop_failed(self) -> None:
        for fork in [fork for fork in self._idle.copy() if fork.has_failed]:
            self._retire(fork, fork.answered)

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
        self._is_closed = True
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
