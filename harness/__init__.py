"""stridediff: differential testing of PyTorch's execution paths on oddly laid-out tensors.

The public surface is the command line, `harness.pytest_plugin` and the names in `__all__`. Every
subpackage is private and may change in any release.
"""

import importlib
from typing import TYPE_CHECKING, Any

from harness.errors import StridediffError

if TYPE_CHECKING:
    from harness.api.check import assert_same, check

__version__ = "0.1.0"
__all__ = ["StridediffError", "__version__", "assert_same", "check"]


def __getattr__(name: str) -> Any:
    """These two need torch and pandas, which the command line must not wait for."""
    if name in ("assert_same", "check"):
        return getattr(importlib.import_module("harness.api.check"), name)
    raise AttributeError(f"module 'harness' has no attribute {name!r}")
