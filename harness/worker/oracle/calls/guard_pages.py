"""Turns an access just outside a storage into a segmentation fault."""

import ctypes
import mmap
from collections.abc import Callable
from typing import Any

import torch

from harness.worker.oracle.tensors import tensors_in


def against_guard_page(storage: Any, side: str) -> None:
    """Moves the bytes, so that the one past the "end", or before the "start", is forbidden.

    Only the storage's data pointer changes, so its views follow and it can still be resized.
    """
    size, gap = storage.nbytes(), 256 * mmap.PAGESIZE
    room = size + -size % mmap.PAGESIZE
    pages = mmap.mmap(-1, gap + room + gap, flags=mmap.MAP_PRIVATE)
    first = ctypes.addressof(ctypes.c_char.from_buffer(pages))
    for guard in (first, first + gap + room):
        ctypes.CDLL(None).mprotect(ctypes.c_void_p(guard), ctypes.c_size_t(gap), 0)
    address = first + gap + (room - size if side == "end" else 0)
    ctypes.memmove(address, storage.data_ptr(), size)
    fields = (ctypes.c_size_t * 8).from_address(storage._cdata)
    fields[list(fields).index(storage.data_ptr())] = address
    vars(storage).setdefault("pages", []).append(pages)


def guard(fn: Callable[..., Any], arguments: Any, side: str) -> None:
    members = [*fn.parameters(), *fn.buffers()] if isinstance(fn, torch.nn.Module) else []
    for x in tensors_in([arguments, members]):
        if type(x) in (torch.Tensor, torch.nn.Parameter) and torch._C._has_storage(x):
            if x.is_cpu and not x._is_zerotensor() and x.untyped_storage().data_ptr():
                against_guard_page(x.untyped_storage(), side)


def on_guarded_inputs(fn: Callable[..., Any], side: str) -> Callable[..., Any]:
    """`guarded` for a script in which every argument is a plain tensor."""

    def call(*args: Any) -> Any:
        for x in args:
            against_guard_page(x.untyped_storage(), side)
        return fn(*args)

    return call


def guarded(fn: Callable[..., Any], side: str) -> Callable[..., Any]:
    def call(*args: Any) -> Any:
        guard(fn, args, side)
        return fn(*args)

    return call
