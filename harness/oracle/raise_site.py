"""Where an exception was raised, if that place tells one bug from another."""

import linecache
import traceback
from pathlib import Path

from harness.oracle.loading import innermost

# Whatever these raise is about the op that they were given: they run it, or check for it.
_PASSING_ON = {
    *("_ops.py", "_tensor.py", "_device.py", "_python_dispatch.py", "overrides.py", "graph.py"),
    *("functional_tensor.py", "fake_tensor.py", "proxy_tensor.py", "interpreter.py", "_stats.py"),
    *("torch_xla.py", "functional.py"),
}
_CHECKS = {"_check", "_check_with", "_check_index", "_check_value", "_assert", "__getitem__"}
_PACKAGE = Path(__file__).parents[1]


def site_of(error: BaseException, case_file: str) -> str:
    """A function and its statement, which outlast a change of line numbers. Empty if any op would do."""
    error = innermost(error)
    while error.__cause__ is not None:
        error = error.__cause__
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.name not in _CHECKS]
    if not frames:
        return ""
    frame, path = frames[-1], Path(frames[-1].filename)
    is_generated = not path.is_file() or "async_compile" in "".join(
        linecache.getlines(str(path))[:30]
    )
    if is_generated or frame.filename == case_file or path.is_relative_to(_PACKAGE):
        return ""
    is_own = (frame.line or "").startswith(("raise ", "assert "))
    if not is_own and (path.name in _PASSING_ON or isinstance(error, RuntimeError)):
        return ""  # it comes from C++, whose frames we cannot see
    return f"{path.stem}.{frame.name}: {frame.line or '':.80}"
