"""What every backend provides. What only some can do is in `capabilities`."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from harness.errors import InputError
from harness.ir.case import Case
from harness.protocol.names import BackendName
from harness.worker.backends.interface.devices import (
    FULL_PRECISION,
    poison_cached_blocks,
    require_device,
)
from harness.worker.backends.interface.placement import Placement
from harness.worker.backends.interface.route import Route
from harness.worker.oracle.calls.frames import Frame
from harness.worker.oracle.calls.loading import Loaded
from harness.worker.oracle.calls.observe import Observation
from harness.worker.oracle.calls.sequence import Turn
from harness.worker.oracle.contract import Contract
from harness.worker.oracle.tensors import sees_accelerator
from harness.worker.patches import PatchError, patch


@dataclass(frozen=True, slots=True)
class Setup:
    """A case that eager has run, made afresh on the backend's device."""

    loaded: Loaded
    fn: Callable[..., Any]
    frames: list[Frame]  # the inputs of each turn
    expected: list[Observation]  # what eager did


class Backend:
    """One way to execute a case. It needs `route` and `not_executed`; the rest have defaults.

    `prepare` runs once, in the fork server. In a fork, each case gets `begin`, its run in eager,
    `start`, its calls, and `not_executed`.
    """

    contract = Contract()
    emulated = False
    options: tuple[str, ...] = ()  # those of a case file that it takes
    case: Case  # the current one
    _function: Callable[..., Any]

    def __init__(self, name: BackendName) -> None:
        self.name = name
        self.placement = Placement.on(name.device or "cpu")
        self.properties: list[str] = []  # true of every case, so reported once
        self.versions: dict[str, str] = {}
        self.imports = [name.device_module] if name.device_module else []  # for a script
        self.settings: dict[str, object] = {}  # dotted names in torch; a script sets them too

    @property
    def device(self) -> str:
        return self.placement.device

    def route(self, loaded: Loaded, expected: list[Observation]) -> Route:
        """How the case's function enters this path, in a worker and in a script alike."""
        return Route()

    def not_executed(self, *, raised: bool) -> str:
        """Why the calls so far prove nothing about this path; empty if they went through it."""
        raise NotImplementedError

    def refusal(self, error: BaseException) -> str:
        """The reason, if `error` is of a type or pattern by which the backend declines a case."""
        return ""

    def prepare(self) -> None:
        """Import and warm up, or raise UnavailableError. It must not touch an accelerator."""
        require_device(self.device)
        if self.placement.moves_inputs:
            self.settings |= FULL_PRECISION
        try:
            for setting, value in self.settings.items():
                patch(setting.replace(".", ":", 1), value)
        except PatchError as error:  # the backend's name has asked for it
            raise InputError(f"backend {self.name}: {error}") from None
        if self.placement.script_device != self.device:
            self.settings |= FULL_PRECISION
        _settle_autograd()

    def begin(self, case: Case) -> None:
        """Before eager has run. Forget the case before it here."""
        self.case = case

    def start(self, setup: Setup) -> None:
        """Get ready for the calls, or raise SkipError."""
        self._function = self.route(setup.loaded, setup.expected)(setup.fn)

    def __call__(self, turn: Turn, frame: Frame) -> tuple[Any, Frame]:
        """Make one call. Returns the result, and the frame that was really passed."""
        poison_cached_blocks(self.device)
        with self.around():
            return self._function(*frame.arguments), frame

    def around(self) -> contextlib.AbstractContextManager[Any]:
        """The context of every call and backward pass."""
        return self.placement.default_device(self.case)


def _settle_autograd() -> None:
    """Have autograd count its devices now, if it will find none and so start no threads.

    In a CUDA build with no GPU, fake tensors register a pretend device. On 2.16 autograd would
    start a thread for that, which aborts.
    """
    if not sees_accelerator():
        torch.ones(1, requires_grad=True).sum().backward()
