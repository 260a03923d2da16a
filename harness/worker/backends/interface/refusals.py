"""Errors by which PyTorch says that it does not support a case. The row is then skipped."""

import re
import traceback
from pathlib import Path

import torch

from harness.protocol.verdict import DECLARED
from harness.worker.oracle.calls.loading import describe_error

# AOTAutograd and dynamo word their limits so, and give them no type of their own.
_PHRASES = (
    "does not yet handle",
    "aot_autograd does not support",
    "This is not supported",
    "currently not supported",
    "does not currently support",
)
_RAISED_IN = ("_functorch", "_dynamo", "_subclasses/functional_tensor.py")
# These come from C++, where no frame tells who raised them.
_FUNCTIONALIZATION = (
    "cannot mutate tensors with frozen storage",  # its ban on a write after set_
    "We only support functionalizing",
    "is banned in compile",  # a write through a view of as_strided
)


def declared(error: BaseException, by: str = "") -> str:
    return (f"declared unsupported by {by}: " if by else DECLARED) + describe_error(error)


def misplaced(error: BaseException) -> str:
    return f"a constant of the case is on the wrong device: {describe_error(error)}"


def is_raised_in(error: BaseException, *places: str) -> bool:
    """Whether the innermost frame is in one of these folders or files of torch."""
    frames = traceback.extract_tb(error.__traceback__)
    root = Path(torch.__file__).parent
    return bool(frames) and any(Path(frames[-1].filename).is_relative_to(root / p) for p in places)


def tracing_limit(error: BaseException) -> str:
    """The reason, if `error` is a limit of the passes that come before any backend."""
    cause = getattr(error, "inner_exception", error)
    is_limit = any(phrase in str(cause) for phrase in _PHRASES) and is_raised_in(cause, *_RAISED_IN)
    is_limit |= any(phrase in str(cause) for phrase in _FUNCTIONALIZATION)
    is_limit |= lacks_kernel(cause) and "HigherOrderOperator" in str(cause)  # for some mode
    return declared(error, "PyTorch") if is_limit else ""


def lacks_kernel(error: BaseException) -> bool:
    """Whether the dispatcher says so. Any other NotImplementedError is a case that its code has missed."""
    pattern = r"Could not run '|not implemented for '|no fake impl|no rule registered for"
    return isinstance(error, NotImplementedError) and bool(re.search(pattern, str(error)))


def holds_cpu_tensor(error: BaseException) -> bool:
    """Whether a case failed on a device because it closes over a tensor that stayed on the CPU."""
    phrases = (
        "to be on the same device",
        "is not an XLA tensor",
        "Expected XLA tensor",
        "to be on cpu",
        "found two different devices",
    )
    return any(phrase in str(error) for phrase in phrases)
