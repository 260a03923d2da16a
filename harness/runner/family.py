"""A process with all that it has started, in whatever session."""

import contextlib
import time

import psutil

_SEARCH_SECONDS = 1.0  # finding them takes a look at every process of the machine


class Family:
    def __init__(self, pid: int) -> None:
        self._pid, self._searched = pid, time.monotonic()
        self._descendants: set[psutil.Process] = set()

    def resident_bytes(self) -> int:
        """Pages that the descendants share count once."""
        total = 0
        with contextlib.suppress(psutil.Error):
            head = psutil.Process(self._pid)
            total += head.memory_info().rss
            if time.monotonic() > self._searched + _SEARCH_SECONDS:
                self._searched = time.monotonic()
                living = filter(psutil.Process.is_running, self._descendants)
                self._descendants = {*living, *head.children(recursive=True)}
        for process in self._descendants:
            with contextlib.suppress(psutil.Error):
                total += process.memory_full_info().pss
        return total

    def kill_descendants(self) -> None:
        """Those that `resident_bytes` has come across."""
        for process in self._descendants:
            with contextlib.suppress(psutil.Error):
                process.kill()
