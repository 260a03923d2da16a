"""stridediff: differential testing of PyTorch's execution paths on oddly laid-out tensors.

The public surface is the command line, `harness.pytest_plugin` and the names in `__all__`. Every
subpackage is private and may change in any release.
"""

import importlib
from typing import TYPE_CHECKING, Any

from harness.errors import StridediffError

if TYPE_CHECKING:
    from harness.api.check import assert_same, check
    from harness.api.recording import record

__version__ = "0.3.0"
__all__ = ["StridediffError", "__version__", "assert_same", "check", "record"]
_MODULES = {"assert_same": "check", "check": "check", "record": "recording"}


def __getattr__(name: str) -> Any:
    """These need torch and pandas, which the command line must not wait for."""
    if name in _MODULES:
        return getattr(importlib.import_module(f"harness.api.{_MODULES[name]}"), name)
    raise AttributeError(f"module 'harness' has no attribute {name!r}")
