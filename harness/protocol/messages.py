"""What the coordinator and a worker say to each other, as lines of JSON."""

import functools
import json
from dataclasses import dataclass, field
from typing import Literal

from harness.codec import digest, encode
from harness.ir.case import Case
from harness.protocol.names import BackendName
from harness.protocol.verdict import Diff, Verdict

Phase = Literal["", "load", "reference", "backend", "compare", "built"]
AsIf = Literal[
    "",
    "it ignores layouts",  # as a right one does
    "it copies its inputs",
    "it makes its inputs contiguous",
    "it ignores storage offsets",
    "it copies its outputs",
    "it makes its outputs contiguous",
]


PRELOAD = "STRIDEDIFF_PRELOAD"


@dataclass(frozen=True, slots=True)
class Preload:
    """The user's code that every worker loads first."""

    imports: tuple[str, ...] = ()
    op_files: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.imports or self.op_files)

    @property
    def environment(self) -> dict[str, str]:
        return {PRELOAD: json.dumps(encode(self))}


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

    @property
    def located(self) -> str:
        """The backend's name with the device that it has picked, so that its stages follow it."""
        name, device = BackendName.parse(self.backend), self.environment.get("device", "cpu")
        is_named = name.device or device == "cpu" or not name.registration.shares_device
        return self.backend if is_named else f"{self.backend}@{device}"


# Subsystems that CompilerBisector does not have.
LOOP_TAILS = "vectorised loop tails"
BACKWARD_AUTOCAST = "autocast of the backward pass"


@dataclass(frozen=True, slots=True)
class Switch:
    """Turns off one of CompilerBisector's subsystems, after its first `keep` applications."""

    subsystem: str
    keep: int = 0


@dataclass(frozen=True, slots=True)
class ScriptRequest:
    """Asks for a script that shows `diff`, in place of running the backend."""

    diff: Diff
    title: str
    timeout: float
    barriers: bool = False  # around each call, so that a lazy backend compiles the worker's graphs


@dataclass(frozen=True, slots=True)
class Job:
    case: Case
    backend: str
    details: bool = False  # report every field, not only those that differ
    artifacts: str = ""  # a folder for the generated kernels or HLO
    stop_after: Phase = ""  # "load" checks a file; "reference" describes what eager returns
    needs_result: bool = False  # if eager raises, do not spend time on the backend
    switch: Switch | None = None
    script: ScriptRequest | None = None
    as_if: AsIf = ""  # the reference imitates a backend of which this is true
    guard_pages: bool = True  # False: as a control, the calls are repeated without them
    watched: tuple[str, ...] = ()  # functions, each as its file below torch, a colon and its name
    # In place of a verdict: the samples of the op file at the case's path, or the case's graphs.
    asks_for: Literal["", "samples", "graphs"] = ""
    batched: bool = False  # its kernels are built with those of other jobs, if its backend can
    extra_calls: bool = False  # if it matches, what was compiled gets other inputs too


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
class Progress:
    """News of one job. The last phase announced tells whose fault a sudden death is."""

    job: int = 0  # how many its worker has had before this one
    pid: int = 0
    phase: Phase = ""
    turn: int | None = None  # the sample of an op file, or the extra call, that runs now
    waits_for: Build | None = None
    unbatchable: bool = False  # in place of a verdict: the job has to run alone
    traits: tuple[str, ...] = ()
    verdict: Verdict | None = None
    reusable: bool = False  # with a verdict: this process may be given another job
    has_context: bool = False  # with a verdict: it holds memory on a GPU
    guarding: str = ""  # the calls are being repeated, with guard pages at this side
    so_far: Verdict | None = None  # the verdict before that, or before the extra calls
    bad_input: str = ""
    exit_code: int | None = None  # negative for a signal


def to_line(message: Availability | Job | Build | Progress) -> bytes:
    return json.dumps(encode(message)).encode() + b"\n"
