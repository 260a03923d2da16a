"""Watches the ways out of a tensor that take no operator, and so escape the shadow run."""

from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

from harness.worker.oracle.arithmetic import is_inexact
from harness.worker.oracle.shadow.marks import Mark, worst_of
from harness.worker.oracle.shadow.memory import Shadow
from harness.worker.oracle.tensors import unobserved

_EXPORTS = (Tensor.tolist, Tensor.numpy, Tensor.__array__, Tensor.__dlpack__)


class Exports(TorchFunctionMode):
    def __init__(self, shadow: Shadow) -> None:
        self._shadow = shadow

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if any(func is export for export in _EXPORTS):
            with unobserved():
                marks, escapes = self._shadow.marks(args[0]), self._shadow.escapes
                # Undefined memory is handed out to be filled.
                worst = worst_of(marks[marks <= Mark.MIXED])
                if is_inexact(args[0]):
                    escapes.floats(worst, args[0].dtype)
                else:
                    escapes.size(worst)
        return func(*args, **(kwargs or {}))
