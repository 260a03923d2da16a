"""Where an exception was raised, if that place tells one bug from another."""

import linecache
import traceback
from pathlib import Path

from harness.worker.oracle.calls.loading import innermost

# An op's own checks fail for whichever bug has handed it a bad operand.
_OPS = {
    "_refs",
    "_prims",
    "_prims_common",
    "_decomp",
    "_meta_registrations.py",
    "fake_impls.py",
    "functional.py",
    "_tensor.py",
}
_INDUCTORS_DECOMPOSITIONS = "_inductor/decomposition.py"  # one serves several spellings of an op
_CHECKS = {"_check", "_check_with", "_check_index", "_check_value", "_assert", "__getitem__"}
_PACKAGE = Path(__file__).parents[2]


def site_of(error: BaseException, case_file: str) -> str:
    """A function and its statement, which outlast a change of line numbers. Empty if any op would do."""
    error = _before_dynamo(innermost(error))
    while error.__cause__ is not None:
        error = error.__cause__
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.name not in _CHECKS]
    if not frames or frames[-1].filename == case_file:
        return ""
    path, line = Path(frames[-1].filename), frames[-1].line or ""
    head = "".join(linecache.getlines(str(path))[:40])
    is_generated = not path.is_file() or "AsyncCompile()" in head
    # An FX graph raises its op's error again, without the frames below.
    runs_any_op = "(*" in line or ", *" in line or ".with_traceback(None)" in line
    if (
        is_generated
        or runs_any_op
        or path.is_relative_to(_PACKAGE)
        or _OPS.intersection(path.parts)
    ):
        own = [f for f in frames if f.filename.endswith(_INDUCTORS_DECOMPOSITIONS)]
        return _statement(own[-1]) if own else ""
    return _statement(frames[-1])


def _statement(frame: traceback.FrameSummary) -> str:
    return f"{Path(frame.filename).stem}.{frame.name}: {frame.line or '':.80}"


def _before_dynamo(error: BaseException) -> BaseException:
    """Dynamo raises the error of any op on fake tensors anew, and hides the first."""
    while "with fake tensors: " in str(error) and error.__context__ is not None:
        error = error.__context__
    return error
