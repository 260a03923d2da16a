"""What it means that one side raised: a divergence, a refusal, or a slip of ours."""

import pathlib
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, replace

from harness.backends.base import Backend
from harness.errors import OutOfBoundsError, SkipError
from harness.ir.case import Case
from harness.oracle.loading import describe_error
from harness.oracle.raise_site import site_of
from harness.protocol.verdict import Diff, Kind
from harness.worker.machine_faults import exceeds_the_device, machine_fault

_FORKED = "autograd's threading in combination with fork"
_PACKAGE = f"{pathlib.Path(__file__).parents[1]}/"


@dataclass(frozen=True, slots=True)
class Errors:
    backend: Backend
    case: Case
    filename: str

    def diffs(
        self, call: int, want: BaseException | None, got: BaseException | None
    ) -> Iterator[Diff]:
        is_stray = isinstance(got, OutOfBoundsError)  # on real hardware the call would go on
        if want and (is_stray or not got):
            if not self.backend.may_accept(want):
                yield Diff(Kind.MISSING_ERROR, "the call", describe_error(want), "a result", call)
        elif is_stray:
            yield Diff(Kind.OUT_OF_BOUNDS, "the call", "a result", str(got), call, str(got))
        elif got and not want and self._is_rejection(got):
            message = describe_error(got)
            yield Diff(Kind.REJECTED_LAYOUT, "the call", "a result", message, call, message)
        elif got and not want and not self.backend.refusal(got):
            kind = Kind.STALE_OUTPUT if self.backend.is_stale_output(got) else Kind.ERROR
            message = describe_error(got)
            diff = Diff(kind, "the call", "a result", message, call, message, raised=True)
            yield replace(diff, site=site_of(got, self.filename))

    def _is_rejection(self, error: BaseException) -> bool:
        """Whether a user's op has refused a layout with a clean error."""
        frames = traceback.extract_tb(error.__traceback__)
        line = next((f.line or "" for f in reversed(frames) if f.filename == self.filename), "")
        is_own = any(f"{spelling}(" in line for spelling in self.case.custom_ops)
        return self.backend.varies_layout and is_own and "INTERNAL ASSERT" not in str(error)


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
