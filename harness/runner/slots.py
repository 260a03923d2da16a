"""Shares the cores among requests, and gathers the kernels of those that wait into one build."""

import contextlib
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from harness.protocol.messages import Build

_PATIENCE_SECONDS = 8.0  # after which a build no longer lets other requests go first


@dataclass(slots=True, eq=False)
class Waiting:
    wanted: Build
    since: float = field(default_factory=time.monotonic)
    is_taken: bool = False
    is_done: bool = False
    seconds: float = 0.0  # its share of the build


class Slots:
    """A build starts when a core has nothing else to do, so it holds as many kernels as may be."""

    def __init__(self, count: int) -> None:
        self._free, self._queued = count, 0
        self.holders = 0  # with those that wait
        self._requests: list[Waiting] = []
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def taken(self) -> Iterator[None]:
        with self._changed:
            self.holders += 1
            self._take()
        try:
            yield
        finally:
            with self._changed:
                self.holders -= 1
                self._give_back()

    def wait(self, request: Waiting) -> list[Waiting]:
        """Lends the caller's slot until its kernels are built, or it is to build those returned."""
        with self._changed:
            self._requests.append(request)
            self._give_back()
            while not (request.is_taken or self._may_build()):
                self._changed.wait(1)  # nobody tells it when it is overdue
            if request.is_taken:
                self._changed.wait_for(lambda: request.is_done)
                self._take()
                return []
            self._free -= 1
            batch = [r for r in self._requests if r.wanted.folder == request.wanted.folder]
            for other in batch:
                other.is_taken = True
                self._requests.remove(other)
            self._changed.notify_all()
            return batch

    def built(self, batch: list[Waiting], seconds: float) -> None:
        """Also if the build has failed. Each worker finds out for itself."""
        with self._changed:
            for request in batch:
                request.is_done, request.seconds = True, seconds / len(batch)
            self._changed.notify_all()

    def _may_build(self) -> bool:
        return self._free > 0 and (not self._queued or self._is_overdue())

    def _is_overdue(self) -> bool:
        return any(time.monotonic() > r.since + _PATIENCE_SECONDS for r in self._requests[:1])

    def _take(self) -> None:
        self._queued += 1
        self._changed.wait_for(lambda: self._free and not self._is_overdue())
        self._queued -= 1
        self._free -= 1
        self._changed.notify_all()

    def _give_back(self) -> None:
        self._free += 1
        self._changed.notify_all()


def order_for(batch: list[Waiting]) -> Build:
    kernels = dict.fromkeys(kernel for request in batch for kernel in request.wanted.kernels)
    return Build(batch[0].wanted.folder, tuple(kernels)) if batch else Build()
