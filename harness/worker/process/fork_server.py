"""A warm process that forks on request.

For each fork the coordinator passes it a socket and a log file. The fork talks on that socket, and
the fork server adds the fork's exit status. When the coordinator goes away, for whatever reason, the
control socket closes, and the fork server takes its forks and their compilers with it.
If this process has opened a GPU after all, each fork becomes a new interpreter.
"""

import contextlib
import ctypes
import gc
import os
import resource
import select
import signal
import socket
import sys
import time
from dataclasses import replace
from typing import NoReturn

from harness.protocol.messages import Exited, to_line
from harness.protocol.warm_up import COLD
from harness.worker.backends.interface.backend import Backend
from harness.worker.backends.interface.devices import is_gpu_open
from harness.worker.process.afresh import start_afresh
from harness.worker.process.orphans import adopt_orphans, children, kill_children
from harness.worker.process.serving import serve
from harness.worker.process.startup import open_backend, tried_on_device
from harness.worker.warm_up import WARM_UP

_PR_SET_PDEATHSIG = 1
_GRACE_SECONDS = 0.05
_AFRESH = "the GPU was opened while it was loading, so each worker starts afresh, which is slow"


def main(name: str, descriptor: str) -> None:
    control = socket.socket(fileno=int(descriptor))
    control.set_inheritable(False)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    WARM_UP.is_skipped = control.recv(1) == COLD
    backend, availability = open_backend(name)
    availability = tried_on_device(backend, availability) if backend else availability
    if afresh := is_gpu_open():
        availability = replace(availability, properties=(*availability.properties, _AFRESH))
    control.sendall(to_line(availability))
    if backend and not availability.missing:
        gc.collect()
        gc.freeze()  # or every fork's first collection copies the whole heap
        gc.set_threshold(50_000)  # a compilation makes objects far faster than cycles
        _ForkServer(backend, control, afresh=afresh).run()
    os._exit(0)


class _ForkServer:
    def __init__(self, backend: Backend, control: socket.socket, *, afresh: bool) -> None:
        self._backend, self._control, self._afresh = backend, control, afresh
        self._forks: dict[int, socket.socket] = {}
        self._woken, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        self._own = children()  # what the backend has started for itself
        adopt_orphans()

    def run(self) -> None:
        parent = os.getppid()
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._waker.fileno())
        try:
            while True:
                ready, _, _ = select.select([self._control, self._woken], [], [], 1)
                if (
                    os.getppid() != parent
                ):  # a server forked from the caller also holds the socket's other end
                    return
                if self._woken in ready:
                    self._woken.recv(4096)
                    self._reap()
                if self._control in ready:
                    _, descriptors, _, _ = socket.recv_fds(self._control, 1, 2)
                    if not descriptors:
                        return
                    self._fork(socket.socket(fileno=descriptors[0]), descriptors[1])
        finally:
            for pid in self._forks:  # on SIGTERM a compiler removes its half-written output
                _kill_group(pid, signal.SIGTERM)
            if self._forks:
                time.sleep(_GRACE_SECONDS)
            for pid in self._forks:
                _kill_group(pid)
            kill_children(but=())

    def _fork(self, channel: socket.socket, log: int) -> None:
        pid = os.fork()
        if not pid:
            self._become_job(channel, log)
        with contextlib.suppress(OSError):  # the fork does the same; whoever is first wins
            os.setpgid(pid, pid)
        os.close(log)
        self._forks[pid] = channel

    def _become_job(self, channel: socket.socket, log: int) -> NoReturn:
        try:
            os.setpgid(0, 0)
            adopt_orphans()  # so they count towards its memory, and live as long as it does
            if sys.platform == "linux":
                ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            signal.set_wakeup_fd(-1)
            for number in (signal.SIGCHLD, signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.SIG_DFL)  # so that a kill shows as one
            for other in (self._control, self._woken, self._waker, *self._forks.values()):
                other.close()
            os.dup2(log, 1)
            os.dup2(log, 2)
            if self._afresh:
                start_afresh("serving", str(self._backend.name), channel.fileno())
            serve(self._backend, channel)
        finally:
            os._exit(0)

    def _reap(self) -> None:
        for pid in list(self._forks):
            # Not yet reaped, so that no other process can be given the id of its group.
            if os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                _kill_group(pid)
                code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
                with self._forks.pop(pid) as channel, contextlib.suppress(OSError):
                    channel.sendall(b"\n" + to_line(Exited(code)))
                kill_children(but={*self._own, *self._forks})


def _kill_group(pid: int, number: int = signal.SIGKILL) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, number)
