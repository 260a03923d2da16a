"""Which of some functions of torch a case executes."""

import contextlib
import cProfile
import os
from collections.abc import Sequence
from types import CodeType

import torch

from harness.worker.oracle.calls.preloaded import INSTALLED

_TORCH = os.path.dirname(torch.__file__)
_NOT_A_PATCH = (*INSTALLED, _TORCH, os.path.dirname(os.path.dirname(__file__)), "<frozen")


class Reached:
    """It uses a profiler that is written in C, since dynamo would compile one in Python."""

    def __init__(self, watched: Sequence[str]) -> None:
        self._watched = watched
        self._profile = cProfile.Profile(subcalls=False, builtins=False)

    def watching(self) -> contextlib.AbstractContextManager[object]:
        return self._profile if self._watched else contextlib.nullcontext()

    def functions(self) -> tuple[str, ...]:
        codes = [e.code for e in self._profile.getstats() if isinstance(e.code, CodeType)]
        return tuple(name for name in self._watched if any(_is(code, name) for code in codes))


def _is(code: CodeType, watched: str) -> bool:
    """A module from `--import` may have put a function of its own in that place."""
    file, _, name = watched.partition(":")
    if code.co_name != name.rpartition(".")[2]:
        return False
    if code.co_filename == os.path.join(_TORCH, file):
        return f".{name}".endswith(f".{getattr(code, 'co_qualname', code.co_name)}")
    return not code.co_filename.startswith(_NOT_A_PATCH)
