"""Runs `cond`, `while_loop` and the other higher-order ops as the plain Python that they stand for.

They would refuse a dispatch mode, and hide the operators in their bodies from the shadow run.
"""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from torch._C import DispatchKey
from torch._ops import HigherOrderOperator
from torch.overrides import TorchFunctionMode

from harness.worker.patches import patched

_MODE = "_get_current_dispatch_mode"


class HigherOrderOps(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kernels = func.py_kernels if isinstance(func, HigherOrderOperator) else {}
        dense = kernels.get(DispatchKey.CompositeExplicitAutograd)
        if dense is None:
            return func(*args, **(kwargs or {}))
        with self, contextlib.ExitStack() as stack:
            if hasattr(sys.modules[dense.__module__], _MODE):  # it would insist that there is none
                stack.enter_context(patched(f"{dense.__module__}:{_MODE}", _none))
            return dense(*args, **(kwargs or {}))


def _none() -> None:
    return None


@contextlib.contextmanager
def uncompiled() -> Iterator[None]:
    """In eager too, these ops go through `torch.compile`."""

    def as_it_is(fn: Any = None, **_: Any) -> Any:
        return as_it_is if fn is None else fn

    with patched("torch:compile", as_it_is), HigherOrderOps():
        yield
