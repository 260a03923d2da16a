"""Pickles a callable and its arguments so that every tensor keeps its storage, layout and aliases."""

import contextlib
import inspect
import io
import marshal
import pickle
import sys
import types
from collections.abc import Iterator
from typing import Any

import cloudpickle
import torch
from torch import Tensor

from harness.worker.oracle.calls import captured
from harness.worker.oracle.calls.preloaded import INSTALLED
from harness.worker.oracle.tensors import has_memory, layout_of, storage_key, whole_storage


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, held: dict[int, Any]) -> None:
        super().__init__(file, protocol=pickle.HIGHEST_PROTOCOL)
        self._buffers: dict[int, captured.Buffer] = {}
        self._held = held
        self.last: Any = None  # if pickling fails, this was the object that refused

    def persistent_id(self, value: Any) -> int | None:
        return id(value) if id(value) in self._held else None

    def reducer_override(self, value: Any) -> Any:
        self.last = value
        if isinstance(value, types.CodeType):  # cloudpickle may drop the name of its file
            return marshal.loads, (marshal.dumps(value),)
        if type(value) not in (Tensor, torch.nn.Parameter) or not has_memory(value):
            return super().reducer_override(value)
        if storage_key(value) not in self._buffers:
            data = whole_storage(value.detach(), torch.uint8).cpu().numpy()
            self._buffers[storage_key(value)] = captured.Buffer(data)
        base = value._base
        base = (
            base
            if base is not None and base.dtype == value.dtype and not base.requires_grad
            else None
        )
        flags = (value.is_conj(), value.is_neg(), value.requires_grad, type(value) is not Tensor)
        return captured.tensor, (
            self._buffers[storage_key(value)],
            base,
            value.dtype,
            layout_of(value),
            *flags,
        )


def dumps(value: Any, owner: Any, held: dict[int, Any]) -> bytes:
    """The module that defines `owner` goes along by value. What refuses to is added to `held`."""
    with _by_value(owner):
        while True:
            file = io.BytesIO()
            pickler = _Pickler(file, held)
            try:
                pickler.dump(value)
            except Exception:
                if pickler.last is None or id(pickler.last) in held:
                    raise
                held[id(pickler.last)] = pickler.last
            else:
                return file.getvalue()


@contextlib.contextmanager
def _by_value(owner: Any) -> Iterator[None]:
    """A test module, or a script, may not be importable by name in a worker."""
    module = inspect.getmodule(owner) or sys.modules.get(type(owner).__module__)
    path = getattr(module, "__file__", None)
    if (
        module is None
        or not path
        or path.startswith(INSTALLED)
        or module.__name__ in cloudpickle.list_registry_pickle_by_value()
    ):
        yield
        return
    cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        cloudpickle.unregister_pickle_by_value(module)
