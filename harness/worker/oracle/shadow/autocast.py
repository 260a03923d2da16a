"""Tells the shadow run of a custom op under autocast, which a dispatch mode cannot see.

In eager, autocast reaches the ops inside its kernel. Under a compiler or a dispatch mode it does not.
"""

from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from harness.worker.oracle.arithmetic import roundoff
from harness.worker.oracle.shadow.memory import Shadow
from harness.worker.oracle.tensors import tensors_in


class AutocastInside(TorchFunctionMode):
    def __init__(self, shadow: Shadow) -> None:
        self._shadow = shadow

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(getattr(func, "overloadpacket", func), "_qualified_op_name", "aten::")
        if name.startswith("aten::") or not torch._C._is_any_autocast_enabled():
            return func(*args, **(kwargs or {}))
        devices = {tensor.device.type for tensor in tensors_in((args, kwargs))}
        dtypes = map(torch.get_autocast_dtype, filter(torch.is_autocast_enabled, devices))
        self._shadow.inner_roundoff = max(map(roundoff, dtypes), default=0.0)
        try:
            return func(*args, **(kwargs or {}))
        finally:
            self._shadow.inner_roundoff = 0.0
