"""Bounds the workers on a GPU by its memory, across all the runs and pytest processes of a machine."""

import contextlib
import functools
import socket
import time
from typing import Any

from harness.worker.backends.interface.devices import torch_module_for

# A context with its libraries takes up to half, and the largest generated case a third.
_BYTES_FOR_A_WORKER = 2 << 30
_POLL_SECONDS = 0.1


@functools.cache
def reserve(device: str) -> socket.socket | None:
    """Waits for a worker's part of the memory, which this process then holds until it ends."""
    module = torch_module_for(device)
    if not hasattr(module, "get_device_properties"):
        return None
    facts: Any = module.get_device_properties(device)
    count = max(1, facts.total_memory // _BYTES_FOR_A_WORKER)
    lock = socket.socket(socket.AF_UNIX)
    while True:
        for number in range(count):
            # Linux frees an abstract socket's name however its owner dies, and it leaves no file.
            with contextlib.suppress(OSError):
                lock.bind(f"\0stridediff-{getattr(facts, 'uuid', device)}-{number}")
                return lock
        time.sleep(_POLL_SECONDS)


def holds_too_much(device: str) -> bool:
    """The caching allocator keeps what the largest case so far has needed."""
    reserved = getattr(torch_module_for(device), "memory_reserved", lambda _: 0)
    return bool(reserved(device) > _BYTES_FOR_A_WORKER // 2)
