"""Keeps a damaged file in the kernel cache from passing for a bug.

Inductor trusts whatever file has the right name, even what a killed linker has left. So each
library gets a checksum beside it once it is built, and is built again unless that still fits.
"""

import contextlib
import functools
import os
import tempfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock

from harness.errors import DAMAGED_CACHE
from harness.worker.patches import original, patch, wrap

_CODECACHE = "torch._inductor.codecache"
_MOST_READ = 16 << 20  # of a precompiled header, the size has to do


@functools.cache
def guard_kernel_cache() -> None:
    wrap(f"{_CODECACHE}:write", _write)
    wrap(f"{_CODECACHE}:_worker_compile_cpp", _build)
    load = original(loader := f"{_CODECACHE}:CppCodeCache._load_library").__func__

    def load_copy(cache: type, path: str, *others: Any) -> Any:
        with private_copy(path) as copy:
            return load(cache, copy, *others)

    patch(loader, classmethod(load_copy))


def is_intact(path: str | Path) -> bool:
    try:
        return _sum_of(path).read_text() == _checksum(path)
    except (OSError, ValueError):
        return False


def note_built(path: str | Path) -> None:
    _sum_of(path).write_text(_checksum(path))


@contextlib.contextmanager
def private_copy(path: str | Path) -> Iterator[str]:
    """To load a library from, since a write to a file that is mapped would crash the process."""
    with tempfile.NamedTemporaryFile(suffix=".so", dir=Path(path).parent) as copy:
        try:
            data, checksum = Path(path).read_bytes(), _sum_of(path).read_text(errors="replace")
        except FileNotFoundError:
            data, checksum = b"", ""
        Path(copy.name).write_bytes(data)
        if _checksum(copy.name) != checksum:
            raise OSError(f"{DAMAGED_CACHE}: {path}")
        yield copy.name


def _sum_of(path: str | Path) -> Path:
    return Path(f"{os.path.realpath(path)}.sum")


def _checksum(path: str | Path) -> str:
    with open(path, "rb") as file:
        return f"{os.path.getsize(path)} {zlib.crc32(file.read(_MOST_READ))}"


def _write(write: Callable[..., Any], content: str | bytes, *args: Any, **kwargs: Any) -> Any:
    """A source file is named by a hash of its text, unless the caller has a key of its own."""
    key, path = write(content, *args, **kwargs)
    if isinstance(content, str) and not kwargs.get("key"):
        if Path(path).read_bytes().strip() != content.encode().strip():
            original(f"{_CODECACHE}:write_atomic")(path, content)
    return key, path


def _build(build: Callable[..., None], lock: str, builders: Any, *others: Any) -> None:
    """Older releases pass one builder. A script that shares the cache knows only inductor's lock."""
    listed = builders if isinstance(builders, tuple | list) else [builders]
    with FileLock(f"{lock}.sum"):
        with FileLock(lock):
            targets = (builder.get_target_file_path() for builder in listed)
            damaged = [path for path in targets if not is_intact(path)]
            for path in damaged:
                Path(path).unlink(missing_ok=True)
        build(lock, builders, *others)
        for path in damaged:
            note_built(path)
