"""Starts fork servers as forks of one process for each interpreter, which has imported torch."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import tempfile
import threading
from typing import IO

import psutil

from harness.protocol.command import worker_command
from harness.protocol.preload import Preload
from harness.runner.fork_server import last_line, signal_group
from harness.runner.launch import backend_environment, interpreter_environment


class _Zygote:
    def __init__(self, python: str) -> None:
        self.log = tempfile.TemporaryFile()  # noqa: SIM115 (closed in close)
        self.requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self.process = subprocess.Popen(
                worker_command(python, "zygote", str(theirs.fileno())),
                env=interpreter_environment(python),
                stdin=subprocess.DEVNULL,
                stdout=self.log,
                stderr=self.log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the coordinator to handle
            )

    def close(self) -> None:
        self.requests.close()
        if self.process.poll() is None:
            signal_group(self.process.pid, signal.SIGKILL)
            self.process.wait()
        self.log.close()


class _Child:
    """A fork server, which tells its process id once the zygote has got to it."""

    def __init__(self, zygote: _Zygote, reply: socket.socket) -> None:
        self._zygote, self._reply = zygote, reply
        self._process: psutil.Process | None = None
        self.pid = 0

    def poll(self) -> int | None:
        with contextlib.suppress(OSError, ValueError, psutil.Error):
            if self._process is None:
                self._process = psutil.Process(int(self._reply.recv(32, socket.MSG_DONTWAIT)))
                self.pid = self._process.pid
                self._reply.close()
            if self._process.is_running() and self._process.status() != psutil.STATUS_ZOMBIE:
                return None
        return 0

    def wait(self, timeout: float | None = None) -> int:
        if self.poll() is None and self._process:
            with contextlib.suppress(psutil.Error):
                self._process.wait(timeout or 1)
        return 0

    def last_words(self) -> str:
        return last_line(self._zygote.log)


class Zygotes:
    def __init__(self) -> None:
        self._started: dict[str, _Zygote] = {}
        self._lock = threading.Lock()

    def start(
        self, preload: Preload, python: str, backend: str, control: int, log: IO[bytes]
    ) -> _Child:
        ours, theirs = socket.socketpair()
        environment = backend_environment(backend) | preload.environment
        request = json.dumps([backend, environment, os.getcwd()]).encode()
        descriptors = [control, log.fileno(), theirs.fileno()]
        with theirs, self._lock:
            for _ in range(2):  # if a new one is dead too, the fork server stays silent
                if python not in self._started:
                    self._started[python] = _Zygote(python)
                zygote = self._started[python]
                with contextlib.suppress(OSError):
                    socket.send_fds(zygote.requests, [request], descriptors)
                    break
                del self._started[python]
        return _Child(zygote, ours)

    def close(self) -> None:
        while self._started:
            self._started.popitem()[1].close()
