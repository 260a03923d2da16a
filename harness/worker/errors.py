"""What it means that one side raised: a divergence, a refusal, or a slip of ours."""

import pathlib
import traceback
from collections.abc import Iterator
from dataclasses import replace

from harness.errors import OutOfBoundsError, SkipError
from harness.protocol.verdict import Diff, Kind
from harness.worker.backends.interface.backend import Backend
from harness.worker.backends.interface.capabilities import Lenient, ReadsErrors
from harness.worker.machine_faults import exceeds_the_device, machine_fault
from harness.worker.oracle.calls.loading import describe_error
from harness.worker.oracle.raise_site import site_of

_FORKED = "autograd's threading in combination with fork"
_PACKAGE = f"{pathlib.Path(__file__).parents[1]}/"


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


def raise_if_ours(error: BaseException | None) -> None:
    """A slip in our own code around the call must not pass for the case's error, or the backend's."""
    if error and (_FORKED in str(error) or machine_fault(error)) and not exceeds_the_device(error):
        raise error
    if isinstance(error, SkipError):
        raise error
    if isinstance(error, NameError | AttributeError | KeyError | AssertionError | ImportError):
        place = traceback.extract_tb(error.__traceback__)[-1]
        passing_on = place.name in ("__torch_function__", "__torch_dispatch__")
        if (
            place.filename.startswith(_PACKAGE)
            and "cases" not in pathlib.Path(place.filename).parts[-3:]
            and not passing_on
        ):
            raise error
