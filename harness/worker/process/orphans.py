"""Ends what a case has left running, even in a session of its own."""

import contextlib
import ctypes
import os
import signal
import sys
from collections.abc import Collection

_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """From now on, a descendant whose parent dies becomes a child of this process."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)


def children() -> set[int]:
    found, own = set(), os.getpid()
    for pid in filter(str.isdecimal, os.listdir("/proc") if sys.platform == "linux" else ()):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb", 0) as stat:
            if int(stat.read(512).rpartition(b")")[2].split()[1]) == own:
                found.add(int(pid))
    return found


def kill_children(but: Collection[int]) -> None:
    """And theirs, as they are adopted in turn."""
    spared = set(but)
    while orphans := children() - spared:
        for pid in orphans:
            try:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
            except OSError:  # it is another user's
                spared.add(pid)
