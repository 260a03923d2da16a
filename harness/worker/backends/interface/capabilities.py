"""What only some backends can do. One has a capability if it has the members of its protocol."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from harness.ir.filter import Filter
from harness.protocol.messages import Build
from harness.protocol.verdict import Kind
from harness.worker.backends.interface.route import Route
from harness.worker.backends.interface.switches import Switches
from harness.worker.oracle.calls.observe import Observation


@runtime_checkable
class Compiling(Protocol):
    """It compiles at the first call, and guards what it has compiled."""

    compilations: int  # since `start`
    takes_extra_calls: bool  # a call is cheap beside a compilation
    has_caches: bool  # PyTorch's graph caches may answer a compilation

    def empty_caches(self, *, used: bool) -> None:
        """Before a case's first `start`. It cannot tell that the caches are off, unless `used`."""

    def without_compiling(self, *arguments: Any) -> Any:
        """Calls what has been compiled, or raises SkipError if that takes no such arguments."""

    def fallbacks(self) -> list[str]:
        """Where the function ran in eager, and why."""


@runtime_checkable
class Batching(Protocol):
    """It can have its C++ kernels built with those of other cases."""

    batches: bool  # on this release, once `prepare` has run

    def batch(self, wait_for: Callable[[Build], None]) -> contextlib.AbstractContextManager[None]:
        """In this context it builds no kernel itself, and may raise UnbatchableError."""


@runtime_checkable
class BuildsCpp(Protocol):
    builds_every_isa: bool  # so a script need not spend seconds on finding that out

    def try_device(self) -> None:
        """In a process that may open the device: raises what every case would on this machine."""


@runtime_checkable
class Switchable(Protocol):
    def switched(self, switches: Switches) -> contextlib.AbstractContextManager[None]:
        """Entered before `start`. In it, the parts of the compiler obey `switches`."""


@runtime_checkable
class KeepsArtifacts(Protocol):
    def keep_artifacts(self, folder: Path) -> None:
        """Before `start`: save what the compiler generates in `folder`."""


@runtime_checkable
class KeepsState(Protocol):
    def is_reusable(self, error: BaseException | None) -> bool:
        """Whether this process is fit for another case, given what the last one raised."""


@runtime_checkable
class Declaring(Protocol):
    """It says which generated cases it takes."""

    only: tuple[str, ...]
    without: tuple[str, ...]
    filter: Filter


@runtime_checkable
class ChecksOps(Protocol):
    checks_ops: bool  # it also holds each custom op to its own schema and fake kernel


@runtime_checkable
class OwnReference(Protocol):
    """The right answer is not simply that of the function in eager."""

    def as_reference(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        """For a worker."""

    def reference_route(self) -> Route:
        """The same for a script, once the reference has run."""


@runtime_checkable
class MayBeUnfair(Protocol):
    def unfair(self) -> str:
        """Why the two sides, now that both have run, need not agree at all."""


@runtime_checkable
class Lenient(Protocol):
    def may_accept(self, error: BaseException) -> bool:
        """Whether eager's `error` is for something that this backend's device leaves undefined."""


@runtime_checkable
class ReadsErrors(Protocol):
    def kind_of(self, error: BaseException) -> Kind:
        """What it means that the backend alone has raised `error`."""


@runtime_checkable
class TakesNotes(Protocol):
    def notes(self) -> list[str]:
        """What a reader of this case's row should know, such as ops that fell back."""


@runtime_checkable
class Lazy(Protocol):
    barrier: Route  # waits for the work of a call


@runtime_checkable
class ShortRoutes(Protocol):
    def short_routes(self, route: Route, expected: list[Observation]) -> tuple[Route, Route]:
        """The reference's route and `route`, for a script whose function takes only plain tensors."""


@runtime_checkable
class Modal(Protocol):
    modes: tuple[Route, ...]  # context managers, for the route of one call that writes nothing


@runtime_checkable
class CopiesInputs(Protocol):
    reference_input: Route  # applied to each input, for the reference route of such a call
