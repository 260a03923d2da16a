"""Rebuilds the tensors and the callable that `harness.check` has captured."""

import functools
import pickle
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from torch import Tensor

from harness.ir.tensors.layout import Layout
from harness.worker.oracle.tensors import on_storage, strided


class Buffer:
    """The bytes of one storage."""

    def __init__(self, data: "np.ndarray[Any, Any]") -> None:
        self._data = data

    @functools.cached_property
    def storage(self) -> torch.UntypedStorage:
        return torch.tensor(self._data, device="cpu").untyped_storage()  # aligned as torch aligns


def tensor(
    buffer: Buffer,
    base: Tensor | None,
    dtype: torch.dtype,
    layout: Layout,
    conj: bool,
    neg: bool,
    requires_grad: bool,
    is_parameter: bool,
) -> Tensor:
    plain = base is not None and not (base.is_conj() or base.is_neg())
    made = (
        strided(base, layout)
        if base is not None and plain
        else on_storage(buffer.storage, dtype, layout)
    )
    made = made.conj() if conj else made
    made = torch._neg_view(made) if neg else made
    return (
        torch.nn.Parameter(made, requires_grad)
        if is_parameter
        else made.requires_grad_(requires_grad)
    )


# What could not be pickled, by id. A worker that is forked from the caller finds it here.
HELD: dict[int, Any] = {}


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._modules: dict[int, types.ModuleType] = {}

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if not (module.startswith("cloudpickle") and name == "_make_function"):
            return found
        return lambda code, scope, *rest: found(code, vars(self._module_for(scope)), *rest)

    def _module_for(self, scope: dict[str, Any]) -> types.ModuleType:
        """Dynamo finds a function's globals through their `__name__`, so that must lead to them."""
        if id(scope) not in self._modules:
            name = f"stridediff_captured_{len(sys.modules)}"
            module = self._modules[id(scope)] = sys.modules[name] = types.ModuleType(name)
            vars(module).update(scope, __name__=name)
        return self._modules[id(scope)]

    def persistent_load(self, key: int) -> Any:
        return HELD[key]


def load(path: Path) -> Any:
    with path.open("rb") as file:
        return _Unpickler(file).load()


class _ModuleWithKeywords(torch.nn.Module):
    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self.module(*args, **kwargs)


def with_keywords(fn: Callable[..., Any]) -> Callable[..., Any]:
    """`fn` as a callable of `args` and `kwargs`."""
    if isinstance(fn, torch.nn.Module):
        return _ModuleWithKeywords(fn)
    return lambda args, kwargs: fn(*args, **kwargs)
