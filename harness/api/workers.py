"""The workers of `harness.check`, which stay warm from call to call."""

import atexit
import contextlib
import os
import sys

from harness.runner.pool import Pool, default_jobs
from harness.worker.oracle.calls.preloaded import INSTALLED

_pools: list[Pool] = []
_modified: dict[str, int] = {}


def warm_pool() -> Pool:
    """A new one if a file of the caller's has changed, since a worker may have imported that."""
    now = _own_files()
    if _pools and any(_modified.get(path, time) != time for path, time in now.items()):
        _pools.pop().close()
    _modified.update(now)
    if not _pools:
        _pools.append(Pool(min(default_jobs(), 4)))
        atexit.register(_pools[0].close)
    return _pools[0]


def _own_files() -> dict[str, int]:
    found = {}
    for module in sys.modules.copy().values():
        path = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(path, str) and not path.startswith(INSTALLED):
            with contextlib.suppress(OSError):
                found[path] = os.stat(path).st_mtime_ns
    return found
