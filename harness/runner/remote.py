"""What a Dask worker does for a run: it keeps a pool of its own, and calls it on request."""

import importlib
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import harness
from harness.errors import UnavailableError
from harness.protocol.preload import Preload
from harness.runner.pool import Pool
from harness.runner.supervise import Limits

LEASE_SECONDS = 20  # a coordinator that was killed never says that it is done
_pools: dict[str, Pool] = {}
_timers: dict[str, threading.Timer] = {}
_lock = threading.Lock()


@dataclass(frozen=True, slots=True)
class Setup:
    token: str
    version: str
    limits: Limits
    python: tuple[str, ...]
    preload: Preload


class LapsedError(Exception):
    """The pool was closed in the middle of a request. A coordinator that still lives asks again."""


def call(setup: Setup, method: str, *arguments: Any) -> Any:
    if setup.version != harness.__version__:
        found = f"stridediff {harness.__version__}, not {setup.version}"
        raise UnavailableError(f"the Dask worker on {os.uname().nodename} has {found}")
    threads = importlib.import_module("distributed").get_worker().state.nthreads
    with _lock:
        if setup.token not in _pools:
            _pools[setup.token] = Pool(threads, setup.limits, setup.python, preload=setup.preload)
        pool = _pools[setup.token]
    renew(setup.token)
    try:
        answer = getattr(pool, method)(*arguments)
        return list(answer) if isinstance(answer, Iterator) else answer
    except UnavailableError:
        if _pools.get(setup.token) is pool:
            raise
        raise LapsedError from None


def renew(token: str) -> None:
    """The run's processes last until its coordinator has not called this for a while."""
    with _lock:
        if timer := _timers.pop(token, None):
            timer.cancel()
        if token in _pools:
            timer = _timers[token] = threading.Timer(LEASE_SECONDS, close, [token])
            timer.daemon = True
            timer.start()


def close(token: str) -> None:
    with _lock:
        pool, timer = _pools.pop(token, None), _timers.pop(token, None)
    if timer:
        timer.cancel()
    if pool:
        pool.close()
