"""Runs a command, and accounts for the CPU time and memory of every process that it starts."""

import contextlib
import ctypes
import os
import resource
import subprocess
import sys
import time
from dataclasses import dataclass

_PR_SET_CHILD_SUBREAPER = 36
STRIDEDIFF = [sys.executable, "-m", "harness"]


@dataclass(frozen=True)
class Cost:
    cpu: float
    wall: float
    output: str


def _children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(command, environment=None, watch=None):
    """`watch(pid)` is called twice a second. Orphans come to this process, so they count too."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
    before, began = _children_cpu(), time.monotonic()
    environment = {**os.environ, **(environment or {})}
    with subprocess.Popen(
        [*map(str, command)],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as process:
        output = None
        while output is None:
            try:
                output = process.communicate(timeout=0.5 if watch else None)[0]
            except subprocess.TimeoutExpired:
                watch(process.pid)
    wall = time.monotonic() - began
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    return Cost(_children_cpu() - before, wall, output)
