"""What it means that one side raised: a divergence, a refusal, or a slip of ours."""

import pathlib
import re
import traceback
from collections.abc import Iterator
from dataclasses import replace

from harness.errors import OutOfBoundsError, SkipError
from harness.protocol.verdict import Diff, Kind
from harness.worker.backends.interface.backend import Backend
from harness.worker.backends.interface.capabilities import Lenient, ReadsErrors
from harness.worker.machine_faults import exceeds_the_device, machine_fault
from harness.worker.oracle.calls import snapshots
from harness.worker.oracle.calls.loading import describe_error, innermost
from harness.worker.oracle.raise_site import site_of

_FORKED = "autograd's threading in combination with fork"
_SLIPS = (NameError, AttributeError, KeyError, AssertionError, ImportError, TypeError)
_PACKAGE = f"{pathlib.Path(__file__).parents[1]}/"
_CALLS = f"{pathlib.Path(snapshots.__file__).parent}/"


def error_diffs(
    backend: Backend, call: int, want: BaseException | None, got: BaseException | None
) -> Iterator[Diff]:
    is_stray = isinstance(got, OutOfBoundsError)  # on real hardware the call would go on
    if want and (is_stray or not got):
        if not (isinstance(backend, Lenient) and backend.may_accept(want)):
            yield Diff(Kind.MISSING_ERROR, "the call", describe_error(want), "a result", call)
    elif is_stray:
        yield Diff(Kind.OUT_OF_BOUNDS, "the call", "a result", str(got), call, str(got))
    elif got and not want:
        kind = backend.kind_of(got) if isinstance(backend, ReadsErrors) else Kind.ERROR
        message = describe_error(got)
        diff = Diff(kind, "the call", "a result", message, call, message)
        if kind == Kind.REJECTED_LAYOUT:
            yield diff
        elif not backend.refusal(got):
            yield replace(diff, raised=True, site=site_of(got, backend.case.filename))


def are_related(want: BaseException, got: BaseException, filename: str) -> bool:
    """Whether both sides raise for one reason: in like words, or from the same operator call."""
    ours, theirs = (
        set(re.findall("[a-z]+", describe_error(e).partition(":")[2].lower())) for e in (want, got)
    )
    if not (ours and theirs):
        return type(want) is type(innermost(got))
    if 2 * len(ours & theirs) >= min(len(ours), len(theirs)):
        return True
    if (place := _place_in(want, filename)) is None:
        return False
    # Dynamo tells only the line at which an operator has refused its fake tensors.
    is_faked = "with fake tensors" in str(got) and f'{filename}", line {place[0]},' in str(got)
    return is_faked or place == _place_in(got, filename)


def _place_in(error: BaseException, filename: str) -> tuple[int, int] | None:
    """The line and the instruction of the innermost frame in that file."""
    place, entry = None, error.__traceback__
    while entry:
        if entry.tb_frame.f_code.co_filename == filename:
            place = entry.tb_lineno, entry.tb_lasti
        entry = entry.tb_next
    return place


def raise_if_ours(error: BaseException | None) -> None:
    """A slip in our own code around the call must not pass for the case's error, or the backend's."""
    if error and (_FORKED in str(error) or machine_fault(error)) and not exceeds_the_device(error):
        raise error
    if isinstance(error, SkipError):
        raise error
    if error is None or error.__traceback__ is None:
        return
    *outer, place = traceback.extract_tb(error.__traceback__)
    # A backend of ours may raise on purpose, but the code that makes the calls never does.
    is_slip = isinstance(error, _SLIPS)
    if is_slip or (
        isinstance(error, ValueError | LookupError) and place.filename.startswith(_CALLS)
    ):
        # What a built-in function raises has the frame of its caller.
        passes_on = place.name in ("__torch_function__", "__torch_dispatch__")
        passes_on |= "(*" in (place.line or "") and (isinstance(error, TypeError) or not is_slip)
        is_ours = place.filename.startswith(_PACKAGE) and not passes_on
        is_ours &= "cases" not in pathlib.Path(place.filename).parts[-3:]
        if is_ours or (is_slip and any(frame.filename == snapshots.__file__ for frame in outer)):
            raise error
