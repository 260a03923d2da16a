"""A pool's fork servers: one for each backend, started when it is first needed."""

import contextlib
import functools
import threading

from harness.errors import UnavailableError
from harness.protocol.preload import Preload
from harness.runner.cache import tidy_cache
from harness.runner.fork_server import ForkServer, Start
from harness.runner.launch import Interpreters
from harness.runner.zygotes import Zygotes


class ForkServers:
    def __init__(self, interpreters: Interpreters, preload: Preload, start: Start | None) -> None:
        self._interpreters, self._preload = interpreters, preload
        self._zygotes = Zygotes()
        self._start = start or functools.partial(self._zygotes.start, preload)
        self._lock = threading.Lock()
        self._running: dict[str, ForkServer] = {}
        self._closed = False

    @property
    def backends(self) -> set[str]:
        return set(self._running)

    def of(self, backend: str) -> ForkServer:
        tidy_cache()
        with self._lock:
            if self._closed:
                raise UnavailableError("the workers have been stopped")
            if backend not in self._running:
                self._running[backend] = self._open(self._interpreters.of(backend), backend)
            return self._running[backend]

    def drop_failed_forks(self) -> None:
        for server in self._running.copy().values():
            server.drop_failed()

    def discard(self, backend: str, server: ForkServer | None = None) -> None:
        """With `server`, only if no other has taken its place."""
        with self._lock:
            if backend not in self._running or server not in (None, self._running[backend]):
                return
            server = self._running.pop(backend)
        with contextlib.suppress(OSError):
            self._release(server)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for backend in self.backends:
            self.discard(backend)
        self._zygotes.close()

    def _open(self, python: str, backend: str) -> ForkServer:
        return ForkServer(python, backend, self._start)

    def _release(self, server: ForkServer) -> None:
        server.close()
