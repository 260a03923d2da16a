"""The user's modules in this process. A run is resumed only while they stay as they were."""

import contextlib
import hashlib
import os
import sys
from collections.abc import Collection
from pathlib import Path

import torch

from harness.worker.oracle.calls.preloaded import INSTALLED

NOT_OWN = (*INSTALLED, os.path.dirname(torch.__file__) + os.sep, f"{Path(__file__).parents[1]}/")


def own_sources(named: Collection[str] = ()) -> dict[str, str]:
    """A hash of each one's file. The `named` modules count even if they are installed."""
    found = {}
    for name, module in sys.modules.copy().items():
        path = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(path, str) and (name in named or not path.startswith(NOT_OWN)):
            with contextlib.suppress(OSError):
                found[path] = hashlib.sha256(Path(path).read_bytes()).hexdigest()[:12]
    return found
