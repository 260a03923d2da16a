"""The protocol that every execution path implements."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from harness.backends.devices import FULL_PRECISION, error_on, poison_cached_blocks, require_device
from harness.backends.route import Route
from harness.errors import InputError, SkipError
from harness.ir.case import Case
from harness.ir.scope import Scope
from harness.oracle.contract import Contract
from harness.oracle.frames import Frame, move, move_module
from harness.oracle.loading import Arguments, Loaded
from harness.oracle.observe import Direct, Observation
from harness.oracle.schedule import Turn
from harness.oracle.tensors import sees_accelerator
from harness.protocol.messages import Build, Switch
from harness.protocol.names import BackendName


class Backend:
    """One way to execute a case.

    `prepare` runs once, in the fork server. Cases run in its forks, where for each one the
    worker calls `connect`, `adopt`, `place` and `start`, makes the calls, and asks for the proof.
    The worker and a repro script both enter it by `route`, under `settings`.
    """

    contract = Contract()
    emulated = False
    batches = False  # whether `batch` works, once `prepare` has run
    takes_extra_calls = False  # a call is cheap beside a compilation, and `without_compiling` works
    builds_every_isa = False
    has_caches = False  # PyTorch's graph caches may answer a compilation
    checks_ops = False  # it also holds each custom op to its own schema and fake kernel
    varies_layout = False  # that is all that it does, so an error says that a layout is rejected
    only: tuple[str, ...] = ()  # what it declares of the cases that it takes
    without: tuple[str, ...] = ()
    scope = Scope()
    options: tuple[str, ...] = ()  # those of a case file that it takes
    reference_route = Route()  # what gives the right answer for a function
    barrier: Route | None = None  # waits for the work of a call, if that is lazy
    # Where a call writes nothing, a script can say more briefly what the two routes do.
    modes: tuple[Route, ...] = ()  # context managers, in place of the route
    reference_input: Route | None = None  # applied to each input, in place of the reference route

    def __init__(self, name: BackendName) -> None:
        self.name = name
        self.device = name.device or "cpu"
        self.properties: list[str] = []  # true of every case, so reported once
        self.versions: dict[str, str] = {}
        self.imports = [name.device_module] if name.device_module else []  # for a script
        self.settings: dict[str, object] = {}  # dotted names in torch, and their values
        self._function: Callable[..., Any] = _not_started
        self.makes_tensors = True

    @property
    def reference_device(self) -> str:
        """Where eager runs: on the backend's own device, so that only the path differs."""
        return self.device

    @property
    def moves_inputs(self) -> bool:
        """Whether they go to a device that has real strides."""
        return self.device != "cpu" and self.inputs != "uploaded"

    @property
    def script_device(self) -> str:
        return self.device

    @property
    def inputs(self) -> Literal["given", "replaced", "moved", "uploaded", "storages"]:
        """How the arguments reach it, which a script has to do likewise.

        "replaced": its route passes others, and keeps them as `args`. "moved": they are made on a
        device, and eager's are not. "uploaded": flat storages go there, and the views are made
        there. "storages": the route gets a function of flat storages, which makes the views.
        """
        return "given" if self.device == self.reference_device else "moved"

    def route(self, loaded: Loaded, expected: list[Observation]) -> Route:
        """How the case's function enters this path. `expected` is what eager did."""
        return Route()

    def short_routes(self, route: Route, expected: list[Observation]) -> tuple[Route, Route]:
        """The reference's route and `route`, for a script whose function takes only plain tensors."""
        return self.reference_route, route

    def prepare(self) -> None:
        """Import and warm up, or raise UnavailableError. It must not touch an accelerator."""
        require_device(self.device)
        if self.moves_inputs:
            self.settings |= FULL_PRECISION
        for setting, value in self.settings.items():
            _configure(setting, value, self.name)
        if self.script_device != self.device:
            self.settings |= FULL_PRECISION
        _settle_autograd()

    def try_device(self) -> None:
        """In a process that may open the device: raises what every case would on this machine."""
        torch.ones(1, device=self.device).cpu()

    def note_case(self, case: Case) -> None:
        """Before `connect`."""
        self.makes_tensors = case.makes_tensors

    def connect(self) -> None:
        """The first thing for each case, before eager has run. Forget the case before it here."""

    def empty_caches(self, *, used: bool) -> None:
        """Before a case's first `start`. It cannot tell that the caches are off, unless `used`."""

    def is_reusable(self, error: BaseException | None) -> bool:
        """Whether this process is fit for another case, given what the last one raised."""
        return True

    def device_error(self) -> Exception | None:
        """What has left the device unusable for this process, if anything has."""
        return error_on(self.device) if self.moves_inputs else None

    @property
    def reads_cpu_memory(self) -> bool:
        """Whether it works on the inputs' own bytes, so that a guard page would stop it."""
        return self.device == "cpu" and self.inputs != "uploaded" and self.contract.values

    def batch(self, wait_for: Callable[[Build], None]) -> contextlib.AbstractContextManager[None]:
        """In this context it builds no kernel itself, and may raise UnbatchableError."""
        raise NotImplementedError

    @property
    def compilations(self) -> int:
        """Since `start`."""
        return 0

    def without_compiling(self, arguments: Arguments) -> Any:
        """Calls what has been compiled, or raises SkipError if that takes no such arguments."""
        raise NotImplementedError

    def as_reference(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        return self.reference_route(fn)  # type: ignore[no-any-return]

    def adopt(self, loaded: Loaded) -> Callable[..., Any]:
        """The case's function, with its parameters on this backend's device."""
        return on_device(loaded.fn, self.device)

    def place(self, frames: list[Frame]) -> list[Frame]:
        """The inputs of every call, on this backend's device."""
        return place_on(frames, self.device)

    def start(self, fn: Callable[..., Any], loaded: Loaded, expected: list[Observation]) -> None:
        """Get ready to call `fn`, or raise SkipError."""
        self._function = self.route(loaded, expected)(fn)

    def __call__(self, turn: Turn) -> tuple[Any, Frame]:
        """Make one call. Returns the result, and the frame that was really passed."""
        poison_cached_blocks(self.device)
        return Direct(self._function, self.around)(turn)

    def backward(self, outputs: list[Tensor], leaves: list[Tensor], incoming: list[Tensor]) -> Any:
        return Direct(self._function, self.around).backward(outputs, leaves, incoming)

    def around(self) -> contextlib.AbstractContextManager[Any]:
        """The context of every call."""
        return self.default_device(self.device)

    def default_device(self, device: str) -> contextlib.AbstractContextManager[Any]:
        """Makes `torch.zeros(3)` land beside the inputs. Dynamo traces this mode, so it is off if it can be."""
        is_needed = device != "cpu" and self.makes_tensors
        return torch.device(device) if is_needed else contextlib.nullcontext()

    def unfair(self) -> str:
        """Why the two sides, now that both have run, need not agree at all."""
        return ""

    def not_executed(self, *, raised: bool) -> str:
        """Why the calls so far prove nothing about this path; empty if they went through it."""
        raise NotImplementedError

    def refusal(self, error: BaseException) -> str:
        """The reason, if `error` is of a type or pattern by which the backend declines a case."""
        return ""

    def may_accept(self, error: BaseException) -> bool:
        """Whether eager's `error` is for something that this backend's device leaves undefined."""
        return False

    def ignored(self, loaded: Loaded) -> list[str]:
        """What the case file asks for, and does not get here."""
        asked = {
            "COMPILE": loaded.options,
            "EXPORT": loaded.export_options,
            "BACKWARD": loaded.backward and not self.contract.gradients,
            "state()": loaded.hook("state") and not self.contract.side_effects,
        }
        return [name for name, value in asked.items() if value and name not in self.options]

    def is_stale_output(self, error: BaseException) -> bool:
        """Whether `error` says that a later call has overwritten an output."""
        return False

    def notes(self) -> list[str]:
        """What a reader of this case's row should know, such as ops that fell back."""
        return []

    def fallbacks(self) -> list[str]:
        """Where the function ran in eager, and why."""
        return []

    def switch_off(self, switch: Switch) -> list[str]:
        """Before `start`: disable part of the compiler. The list fills with what that part does."""
        raise SkipError("it has no subsystems to switch off")

    def keep_artifacts(self, folder: Path) -> None:
        """Before `start`: save what the compiler generates in `folder`."""


def _configure(setting: str, value: object, name: BackendName) -> None:
    _, *groups, last = setting.split(".")
    try:
        owner = functools.reduce(getattr, groups, torch)
        getattr(owner, last)
    except AttributeError:
        cause = f"torch {torch.__version__} has no {setting}"
        raise InputError(f"backend {name}: {cause}") from None
    setattr(owner, last, value)


def _not_started(*_: Any) -> None:
    raise RuntimeError("the backend was called before start()")


def _settle_autograd() -> None:
    """Have autograd count its devices now, if it will find none and so start no threads.

    In a CUDA build with no GPU, fake tensors register a pretend device. On 2.16 autograd would
    start a thread for that, which aborts.
    """
    if not sees_accelerator():
        torch.ones(1, requires_grad=True).sum().backward()


def on_device(fn: Callable[..., Any], device: str) -> Callable[..., Any]:
    if device != "cpu" and isinstance(fn, torch.nn.Module):
        move_module(fn, device, lambda frames: move(frames, device))
    return fn


def place_on(frames: list[Frame], device: str) -> list[Frame]:
    if device != "cpu":
        return move(frames, device)
    if any(tensor.device.type not in ("cpu", "meta") for f in frames for tensor in f.tensors):
        raise SkipError("the case puts its own inputs on a device; make them on the CPU")
    return frames


def holds_cpu_tensor(error: BaseException) -> bool:
    """Whether a case failed on a device because it closes over a tensor that stayed on the CPU."""
    phrases = (
        "to be on the same device",
        "is not an XLA tensor",
        "Expected XLA tensor",
        "to be on cpu",
        "found two different devices",
    )
    return any(phrase in str(error) for phrase in phrases)
