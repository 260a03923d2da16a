"""Describing each result's shape takes half of the interpreter's time, so each is described once."""

from collections.abc import Sequence
from typing import Any

import triton.language as tl

from harness.worker.patches import patch


def install() -> None:
    make_type, make_tensor = tl.block_type.__init__, tl.tensor.__init__
    types: dict[tuple[object, ...], dict[str, Any]] = {}
    tensors: dict[str, dict[str, Any]] = {}

    def block_type(self: Any, element_ty: Any, shape: Sequence[Any]) -> None:
        if (key := (element_ty.name, *map(int, shape))) not in types:
            make_type(self, element_ty, shape)
            types[key] = dict(vars(self))
        vars(self).update(types[key], element_ty=element_ty)

    def tensor(self: Any, handle: Any, type: Any) -> None:
        if type.name not in tensors:
            make_tensor(self, handle, type)
            tensors[type.name] = vars(self) | {"handle": None}
        vars(self).update(tensors[type.name], handle=handle, type=type, dtype=type.scalar)

    patch("triton.language:block_type.__init__", block_type)
    patch("triton.language:tensor.__init__", tensor)
