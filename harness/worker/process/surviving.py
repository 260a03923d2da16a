"""Calls functions that may crash or hang, in a fork that is replaced when they do."""

import contextlib
import faulthandler
import os
import pickle
import signal
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Death:
    code: int
    seconds: int  # the limit for one call

    def __str__(self) -> str:
        if self.code == -signal.SIGALRM:
            return f"does not finish in {self.seconds} s"
        return (
            f"is killed by {signal.Signals(-self.code).name}"
            if self.code < 0
            else "ends the process"
        )


def surviving(functions: Sequence[Callable[[], T]], seconds: int = 20) -> list[T | Death]:
    """What each returns. A death counts only in a new fork, which no earlier call has corrupted."""
    results: list[T | Death] = []
    while len(results) < len(functions):
        found, code = _in_a_fork(functions[len(results) :], seconds)
        results += found or [Death(code, seconds)]
    return results


def _in_a_fork(functions: Sequence[Callable[[], T]], seconds: int) -> tuple[list[T], int]:
    reading, writing = os.pipe()
    if not (pid := os.fork()):
        try:
            faulthandler.disable()
            for function in functions:
                signal.alarm(seconds)
                os.write(writing, pickle.dumps(function()))
        finally:
            os._exit(0)
    os.close(writing)
    found: list[T] = []
    with open(reading, "rb") as pipe, contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            found.append(pickle.load(pipe))
    return found, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
