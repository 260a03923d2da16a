"""What a worker can be asked about a case, and its reply to each question."""

from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Generic, Literal, TypeVar

from harness.ir.case import Case, GeneratedCase
from harness.ir.tensors.layout import Placed
from harness.ops.samples import CustomSample
from harness.protocol.verdict import Diff, Status, Verdict

R = TypeVar("R")
AsIf = Literal[
    "",
    "it ignores layouts",  # as a right one does
    "it copies its inputs",
    "it makes its inputs contiguous",
    "it ignores storage offsets",
    "it copies its outputs",
    "it makes its outputs contiguous",
]


@dataclass(frozen=True)
class Request(Generic[R]):
    """`backend` names the worker that answers."""

    case: Case
    backend: str

    reply: ClassVar[Any]
    leaves_traces: ClassVar[bool] = False  # in its process, which then serves no other

    def verdict(self, status: Status, reason: str = "") -> Verdict:
        return Verdict(self.case.id, self.case.name, self.backend, status, reason=reason)

    def unanswered(self, why: Verdict) -> R:
        """The reply if the case was skipped, or the worker has failed."""
        reply: R = self.reply(reason=why.detail)
        return reply


@dataclass(frozen=True)
class Comparison(Request[R]):
    """Runs eager and the backend. The reply is a verdict, whatever happens."""

    guard_pages: bool = True  # False: as a control, the calls are repeated without them

    def unanswered(self, why: Verdict) -> R:
        return self.extended(why)

    def extended(self, verdict: Verdict, **more: object) -> R:
        own = {each.name: getattr(verdict, each.name) for each in fields(Verdict)}
        reply: R = self.reply(**own, **more)
        return reply


@dataclass(frozen=True, kw_only=True)
class Compare(Comparison[Verdict]):
    """A row of a run, or a trial."""

    needs_result: bool = False  # if eager raises, do not spend time on the backend
    watched: tuple[str, ...] = ()  # functions, each as its file below torch, a colon and its name
    unpatched: tuple[str, ...] = ()  # those of them that count only if `--import` has replaced them
    batched: bool = False  # its kernels are built with those of others, if its backend can
    extra_calls: bool = False  # if it matches, what was compiled gets other inputs too
    as_if: AsIf = ""  # the reference imitates a backend of which this is true
    # Parts of the compiler to switch off. With any tuple, the verdict lists those that it met.
    without: tuple[str, ...] | None = None

    reply: ClassVar[Any] = Verdict


@dataclass(frozen=True, slots=True)
class Field:
    """One observed property on both sides, whether or not they differ."""

    call: int
    name: str
    expected: str
    actual: str


@dataclass(frozen=True)
class Inspection(Verdict):
    fields: tuple[Field, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Inspect(Comparison[Inspection]):
    """Every field, and not only those that differ."""

    artifacts: str = ""  # a folder for the generated kernels or HLO

    reply: ClassVar[Any] = Inspection
    leaves_traces: ClassVar[bool] = True


@dataclass(frozen=True, slots=True)
class Inputs:
    calls: tuple[tuple[Placed, ...], ...] = ()  # the tensors of each
    sources: dict[str, str] = field(default_factory=dict)  # as in `Availability`
    reason: str = ""  # why there is no answer; so in the other replies


@dataclass(frozen=True)
class Load(Request[Inputs]):
    """Checks a case file, and makes its inputs."""

    reply: ClassVar[Any] = Inputs


@dataclass(frozen=True, slots=True)
class EagerResult:
    inputs: tuple[tuple[Placed, ...], ...] = ()
    outputs: tuple[Placed, ...] = ()  # of the first call
    error: str = ""  # what any call raised
    reason: str = ""


@dataclass(frozen=True)
class RunEager(Request[EagerResult]):
    """The reference alone."""

    reply: ClassVar[Any] = EagerResult


@dataclass(frozen=True, slots=True)
class Script:
    source: str = ""
    reason: str = ""


@dataclass(frozen=True)
class PrintScript(Request[Script]):
    """A script that shows `diff`."""

    diff: Diff
    title: str
    timeout: float
    barriers: bool = False  # around each call, so that a lazy backend compiles the worker's graphs

    reply: ClassVar[Any] = Script


@dataclass(frozen=True, slots=True)
class Samples:
    samples: tuple[CustomSample, ...] = ()
    reason: str = ""


@dataclass(frozen=True)
class ReadSamples(Request[Samples]):
    """Those of the op file at the case's path."""

    reply: ClassVar[Any] = Samples


@dataclass(frozen=True, slots=True)
class Graphs:
    graphs: tuple[GeneratedCase, ...] = ()
    reason: str = ""


@dataclass(frozen=True)
class CaptureGraphs(Request[Graphs]):
    """What dynamo captures from a case file, as cases that the reducer can take apart."""

    reply: ClassVar[Any] = Graphs


REQUESTS = (Compare, Inspect, Load, RunEager, PrintScript, ReadSamples, CaptureGraphs)


def is_batched(request: Request[Any]) -> bool:
    return isinstance(request, Compare) and request.batched
