"""Tells the shadow of the copies that `reshape` makes, where a backend may as well give a view."""

from typing import Any

from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes

from harness.ops.op import Tag
from harness.oracle.operators import op_behind
from harness.oracle.shadow import Shadow
from harness.oracle.tensors import has_memory, storage_key, tensors_in


class Reshapes(TorchFunctionMode):
    """The shadow run cannot see them: by the time it is called, they are a clone like any other."""

    def __init__(self, shadow: Shadow) -> None:
        self._shadow = shadow

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if Tag.VIEW_OR_COPY in op_behind(func).tags:
            source = tensors_in((args, kwargs))[0]
            if all(map(has_memory, (source, result))) and storage_key(source) != storage_key(
                result
            ):
                with _disable_current_modes():
                    self._shadow.note_optional_copy(source, result)
        return result
