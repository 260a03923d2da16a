"""How the command ends. Status 1 means a new finding, so nothing else may lead to it."""

import contextlib
import io
import os
import signal
import sys
import traceback
from collections.abc import Callable
from typing import Any

import typer

from harness.errors import StridediffError
from harness.text import printable


class _Lossy(io.FileIO):
    """A run goes on, and keeps its status, when nobody reads its output any more."""

    def write(self, data: Any) -> int:
        with contextlib.suppress(OSError):
            return super().write(data)
        return len(data)


def _stream(descriptor: int) -> io.TextIOWrapper:
    encoding = getattr(sys.stdout or sys.stderr, "encoding", None)
    raw = io.BufferedWriter(_Lossy(descriptor, "w", closefd=False))
    return io.TextIOWrapper(raw, encoding, errors="replace", line_buffering=True)


def run_to_its_end(command: Callable[[], object]) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # CI servers cancel a job with it
    # A closed standard stream gets /dev/null, or one of our files would take its number.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    sys.stdout, sys.stderr = _stream(1), _stream(2)
    sys.exit(exit_status(command))


def exit_status(command: Callable[[], object]) -> int | str | None:
    try:
        command()
    except SystemExit as ending:
        is_ours = ending.code != 1 or isinstance(ending.__context__, typer.Exit)
        return ending.code if is_ours else StridediffError.exit_status
    except Exception as error:
        print(f"stridediff: {printable(_cause(error))}", file=sys.stderr)
        return (error if isinstance(error, StridediffError) else StridediffError).exit_status
    return 0


def _cause(error: Exception) -> str:
    if isinstance(error, StridediffError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"it failed itself, at {place.filename}:{place.lineno}: {error!r:.300}"
