"""Runs `cond`, `while_loop` and the other higher-order ops as the plain Python that they stand for.

They would refuse a dispatch mode, and hide the operators in their bodies from the shadow run.
"""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from torch._C import DispatchKey
from torch._ops import HigherOrderOperator

from harness.worker.patches import patched

_MODE = "_get_current_dispatch_mode"
_DISPATCH: Any = HigherOrderOperator.__call__


def _call_as_python(op: HigherOrderOperator, /, *args: Any, **kwargs: Any) -> Any:
    """No `TorchFunctionMode` would do, since a checkpoint recomputes without one."""
    dense = op.py_kernels.get(DispatchKey.CompositeExplicitAutograd)
    if dense is None:
        return _DISPATCH(op, *args, **kwargs)
    with contextlib.ExitStack() as stack:
        if hasattr(sys.modules[dense.__module__], _MODE):  # it would insist that there is none
            stack.enter_context(patched(f"{dense.__module__}:{_MODE}", _none))
        return dense(*args, **kwargs)


def _none() -> None:
    return None


@contextlib.contextmanager
def uncompiled() -> Iterator[None]:
    """In eager too, these ops go through `torch.compile`."""

    def as_it_is(fn: Any = None, **_: Any) -> Any:
        return as_it_is if fn is None else fn

    with (
        patched("torch:compile", as_it_is),
        patched("torch._ops:HigherOrderOperator.__call__", _call_as_python),
    ):
        yield
