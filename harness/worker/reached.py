"""Which of some functions of torch a case executes."""

import contextlib
import cProfile
import functools
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from types import CodeType

import torch

from harness.worker.oracle.calls.preloaded import IMPORTED_FILES
from harness.worker.own_sources import NOT_OWN

_TORCH = os.path.dirname(torch.__file__)


class Reached:
    """It uses a profiler that is written in C, since dynamo would compile one in Python."""

    def __init__(self, watched: Sequence[str] = (), unpatched: Collection[str] = ()) -> None:
        """Of the `unpatched` ones, the code in torch's own file does not count."""
        self._watched, self._unpatched = watched, unpatched
        self._profile = cProfile.Profile(subcalls=False, builtins=False)

    def watching(self) -> contextlib.AbstractContextManager[object]:
        return self._profile if self._watched else contextlib.nullcontext()

    def functions(self) -> tuple[str, ...]:
        codes = [e.code for e in self._profile.getstats() if isinstance(e.code, CodeType)]
        return tuple(name for name in self._watched if any(self._is(code, name) for code in codes))

    def _is(self, code: CodeType, watched: str) -> bool:
        """A module from `--import` may have put a function of its own in that place."""
        file, _, name = watched.partition(":")
        if code.co_name != name.rpartition(".")[2]:
            return False
        if code.co_filename != os.path.join(_TORCH, file):
            is_generated = code.co_filename == "<string>" and name.endswith("__")  # by a dataclass
            is_own = code.co_filename in IMPORTED_FILES and not code.co_filename.startswith(NOT_OWN)
            return is_own and not is_generated
        if watched in self._unpatched and code in _codes_in(code.co_filename):
            return False
        return f".{name}".endswith(f".{getattr(code, 'co_qualname', code.co_name)}")


@functools.cache
def _codes_in(path: str) -> list[CodeType]:
    codes = [compile(Path(path).read_bytes(), path, "exec", dont_inherit=True)]
    for code in codes:
        codes += (inner for inner in code.co_consts if isinstance(inner, CodeType))
    return codes
