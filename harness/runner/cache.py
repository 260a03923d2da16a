"""The folder that outlasts a run, and the bound on the compilers' part of it."""

import contextlib
import math
import os
import time
from collections.abc import Iterator
from pathlib import Path

from harness.errors import InputError

_LIMIT = "STRIDEDIFF_CACHE_GB"
_USUAL_GIGABYTES = "4"
_TIDY_SECONDS = 60
_IN_USE_SECONDS = 300  # a younger file may be about to be loaded


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "stridediff"
    return Path(os.environ.get("STRIDEDIFF_CACHE") or default).absolute()


def kernel_folder() -> Path:
    return cache_folder() / "inductor"


def tidy_cache() -> None:
    """Call it as often as you like: once a minute, one of the processes that share the cache prunes it."""
    limit, stamp = _limit(), cache_folder() / "tidied"
    with contextlib.suppress(OSError):
        if not stamp.exists() or abs(time.time() - stamp.stat().st_mtime) > _TIDY_SECONDS:
            stamp.touch()
            prune(kernel_folder(), limit)


def prune(folder: Path, most_bytes: float) -> None:
    """Deletes the files that were used longest ago."""
    files = sorted(_files(folder))
    total = sum(size for _, size, _ in files)
    for used, size, path in files:
        if total <= most_bytes or used > time.time() - _IN_USE_SECONDS:
            return
        total -= size
        with contextlib.suppress(OSError):
            os.unlink(path)
            if Path(path).parents[2] != folder:  # a package's own folder, if it is empty now
                Path(path).parent.rmdir()


def _files(folder: Path) -> Iterator[tuple[float, int, str]]:
    for parent, _, names in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names):
            with contextlib.suppress(OSError):
                facts = os.lstat(path)
                yield max(facts.st_atime, facts.st_mtime), max(facts.st_size, 4096), path


def _limit() -> float:
    text = os.environ.get(_LIMIT) or _USUAL_GIGABYTES
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text) * 2**30
    raise InputError(f"{_LIMIT}={text}: expected a number of gigabytes")
