"""What the coordinator and a worker say around a request, as lines of JSON."""

import functools
import json
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from harness.codec import decode, digest, encode
from harness.protocol.names import BackendName
from harness.protocol.requests import REQUESTS, Request
from harness.protocol.verdict import Verdict

Phase = Literal["", "load", "reference", "backend", "compare"]


@dataclass(frozen=True, slots=True)
class Availability:
    """A fork server's first message: whether its backend can run, and on what."""

    backend: str
    missing: str = ""
    misnamed: bool = False  # the name points at nothing, which is bad usage
    emulated: bool = False
    environment: dict[str, str] = field(default_factory=dict)
    properties: tuple[str, ...] = ()  # true of every case, so reported once
    python: str = ""
    batches: bool = False
    builds_every_isa: bool = False  # so a script need not spend seconds on finding that out
    kernel_cache: str = ""  # the folder for this torch's headers and C++ compiler
    torch_folder: str = ""
    only: tuple[str, ...] = ()  # what the backend declares of the cases that it takes
    without: tuple[str, ...] = ()
    warm_up_error: str = ""  # then the warm-up programs are run as cases
    sources: dict[str, str] | None = None  # a hash of each module of the user's

    @property
    def located(self) -> str:
        """The backend's name with the device that it has picked, so that its stages follow it."""
        name, device = BackendName.parse(self.backend), self.environment.get("device", "cpu")
        is_named = name.device or device == "cpu" or not name.registration.shares_device
        return self.backend if is_named else f"{self.backend}@{device}"


@dataclass(frozen=True)
class Kernel:
    types: tuple[str, ...]
    source: str

    @functools.cached_property
    def name(self) -> str:
        return f"kernel_{digest(self)}{digest(self.source)}"


@dataclass(frozen=True, slots=True)
class Build:
    """From a worker: the kernels that it waits for. In reply: those that it is to build, if any."""

    folder: str = ""  # of the links to the libraries; one for each set of flags
    kernels: tuple[Kernel, ...] = ()


@dataclass(frozen=True, slots=True)
class Built:
    """The worker has finished a `Build` that it was given."""


@dataclass(frozen=True, slots=True)
class Started:
    pid: int


@dataclass(frozen=True, slots=True)
class Entered:
    """The last phase that was entered tells whose fault a sudden death is."""

    phase: Phase
    traits: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Trying:
    """The sample of an op file, or the extra call, that runs now."""

    number: int


@dataclass(frozen=True, slots=True)
class Repeating:
    """The case's own calls have been judged, and others follow."""

    so_far: Verdict
    guarded_side: str = ""  # they repeat those, at guard pages; empty for the extra calls


@dataclass(frozen=True, slots=True)
class Answered:
    reply: Any  # encoded; the request knows its type
    is_reusable: bool = False  # this process may be given another request
    has_context: bool = False  # it holds memory on a GPU


@dataclass(frozen=True, slots=True)
class Failed:
    """In place of an answer: the case was skipped, or the harness has failed."""

    verdict: Verdict
    is_reusable: bool = False
    has_context: bool = False


@dataclass(frozen=True, slots=True)
class BadInput:
    message: str


@dataclass(frozen=True, slots=True)
class Unbatchable:
    """The case has to run alone."""


@dataclass(frozen=True, slots=True)
class Exited:
    """From the fork server."""

    code: int  # negative for a signal


LastWord = Answered | Failed | BadInput | Unbatchable | Exited
News = Started | Entered | Trying | Repeating | Build | Built | LastWord
Message = Availability | Request[Any] | News
_KINDS = {kind.__name__: kind for kind in (Availability, *REQUESTS, *get_args(News))}


def to_line(message: Message, number: int = 0) -> bytes:
    """`number` is that of the request that it is about, among those of one worker."""
    return json.dumps([number, type(message).__name__, encode(message)]).encode() + b"\n"


def from_line(line: bytes) -> tuple[int, Any]:
    """The number and the message. Raises ValueError."""
    match json.loads(line):
        case [int(number), str(kind), data] if kind in _KINDS:
            return number, decode(_KINDS[kind], data)
    raise ValueError(f"{line!r:.80} is no message")
