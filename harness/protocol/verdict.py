"""The outcome of one case on one backend."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal


class _Text(str, enum.Enum):
    def __str__(self) -> str:
        return str(self.value)


class Status(_Text):
    MATCH = "match"
    DIVERGED = "diverged"
    SKIPPED = "skipped"
    FLAKY = "flaky"
    HARNESS_ERROR = "harness-error"


EXECUTED = (Status.MATCH, Status.DIVERGED, Status.FLAKY)


class Severity(_Text):
    """From worst to mildest."""

    WRONG = "wrong"
    BROKEN = "broken"
    DRIFT = "drift"

    @property
    def rank(self) -> int:
        return list(Severity).index(self)


class Kind(_Text):
    VALUES = "values"
    GRAD = "grad"
    MUTATION = "mutation"
    GUARD = "guard"
    ALIAS = "alias"
    SHAPE = "shape"
    DTYPE = "dtype"
    STALE_OUTPUT = "stale-output"
    OUT_OF_BOUNDS = "out-of-bounds"
    CONTRACT = "contract"
    ERROR = "error"
    CRASH = "crash"
    TIMEOUT = "timeout"
    STRIDE = "stride"
    OFFSET = "offset"
    FLAGS = "flags"
    MISSING_ERROR = "missing-error"
    VIEW_OR_COPY = "view-or-copy"
    REJECTED_LAYOUT = "rejected-layout"
    PRECISION = "precision"


_BROKEN = {Kind.ERROR, Kind.CRASH, Kind.TIMEOUT}
_DRIFT = {
    Kind.STRIDE,
    Kind.OFFSET,
    Kind.FLAGS,
    Kind.MISSING_ERROR,
    Kind.VIEW_OR_COPY,
    Kind.REJECTED_LAYOUT,
    Kind.PRECISION,
}


DECLARED = "declared unsupported: "  # the start of the reason, if the backend itself refuses a case
# Likewise if a case file excuses itself, if eager dies or hangs, and if it raises on a user's case.
SELF_SKIPPED = "the case skips itself: "
EAGER_FAILED = "eager itself failed: "
EAGER_RAISES = "nothing was tested, since eager raises "
# The `actual` of an access that a guard page has caught, by the side of the storage.
GUARD_PAGE_FAULTS = {
    "end": "an access past the end of an input's storage",
    "start": "an access before the start of an input's storage",
}


def severity_of(kind: Kind) -> Severity:
    return (
        Severity.BROKEN if kind in _BROKEN else Severity.DRIFT if kind in _DRIFT else Severity.WRONG
    )


def join_kinds(kinds: Iterable[Kind]) -> str:
    return "+".join(sorted({kind.value for kind in kinds}))


@dataclass(frozen=True, slots=True)
class Spot:
    """Where a script finds a value: `path` from the result, the arguments or the module.

    In the group "state", and where no subscript or attribute leads there, `path` is a name that
    `oracle.calls.objects.contents` gives.
    """

    group: Literal["result", "arguments", "storage", "fn", "state"]
    path: str = ""
    part: str = ""  # of the tensor there, as `oracle.calls.objects.tensor_parts` names it


@dataclass(frozen=True, slots=True)
class Diff:
    """One field of one call in which the backend differs from the reference."""

    kind: Kind
    field: str
    expected: str
    actual: str
    call: int = 1
    note: str = ""
    raised: bool = False  # the backend raised, so the user is not silently misled
    spots: tuple[Spot, ...] = ()  # the value that differs; for an alias, both values
    # Set when comparing whole tensors at the default tolerances would not be a fair test.
    element: tuple[int, ...] | None = None
    allowed: float = 0.0
    shape: tuple[int, ...] = ()
    count: int = 0  # of wrong elements
    marks: str = ""  # the field's first elements, with an X for each that is wrong
    shown_as: Kind | None = None  # how a script sees it, if not by `kind`
    recompiled: bool = False  # it shows only in a second compilation, from the graph caches
    runs: int = 0  # it shows in the distribution of so many; `allowed` is then relative
    site: str = ""  # where the backend raised, if that tells one bug from another
    checksum: float = 0.0  # of where the wrong elements are, and how far off

    @property
    def severity(self) -> Severity:
        return Severity.BROKEN if self.raised else severity_of(self.kind)

    def __str__(self) -> str:
        what = self.note or f"expected {self.expected}, got {self.actual}"
        again = " after a dynamo reset" if self.recompiled else ""
        return f"{self.kind} of {self.field} on call {self.call}{again}: {what}"


@dataclass(frozen=True, slots=True)
class Picture:
    """One storage of one call, a character per element from `start` on."""

    call: int
    storage: int
    start: int
    size: int
    views: str
    expected: str
    actual: str

    @property
    def caption(self) -> str:
        last = self.start + len(self.views) - 1
        return (
            f"call {self.call}, storage {self.storage}, cells {self.start} to {last} of {self.size}"
        )


@dataclass(frozen=True, slots=True)
class Verdict:
    case_id: str
    case: str
    backend: str
    status: Status
    diffs: tuple[Diff, ...] = ()
    reason: str = ""  # why it was skipped, or how the harness failed
    notes: tuple[str, ...] = ()  # what was left out of the comparison, or fell back
    emulated: bool = False
    traits: tuple[str, ...] = ()
    seconds: float = 0.0
    batched: bool = False  # its kernels were built with those of other cases
    compilations: int = 0  # graphs; only if extra calls were asked for
    calls: int = 0  # likewise: the different calls that were compared, the extra ones included
    extra_seconds: float = 0.0  # the part of `seconds` that the extra calls took
    failed_calls: tuple[int, ...] = ()  # positions among the case's extra calls
    failed_diffs: tuple[Diff, ...] = ()  # one for each of those, unless a limit ended it
    reference_raised: bool = False
    pictures: tuple[Picture, ...] = ()
    reached: tuple[str, ...] = ()  # those of the watched functions that were executed
    switches: tuple[str, ...] = ()  # if asked for: the parts of the compiler that it met, in order
    fallbacks: tuple[str, ...] = ()  # where dynamo left the function to eager, and why
    lacks_gradient: str = ""  # why none was compared, although a user's case asks for that
    earlier: tuple[str, ...] = ()  # if it diverges: the last cases that its worker had run

    def __post_init__(self) -> None:
        if self.status == Status.DIVERGED and not self.diffs:
            raise ValueError("a divergent row needs a diff")

    @property
    def worst(self) -> Diff | None:
        """The diff that stands for the row: the gravest, and the earliest of those."""
        return min(self.diffs, key=lambda diff: (diff.severity.rank, diff.call), default=None)

    @property
    def severity(self) -> Severity | None:
        return self.worst.severity if self.worst else None

    @property
    def kinds(self) -> str:
        return join_kinds(diff.kind for diff in self.diffs)

    @property
    def executed(self) -> bool:
        return self.status in EXECUTED

    @property
    def has_compared(self) -> bool:
        """Whether it shows more than that both sides raise."""
        return bool(self.diffs) or (self.executed and not self.reference_raised)

    @property
    def label(self) -> str:
        """The backend's name as it is shown to people."""
        return backend_label(self.backend, self.emulated)

    @property
    def detail(self) -> str:
        parts = (self.reason, str(self.worst or ""), *self.notes)
        return "; ".join(part for part in parts if part)


def backend_label(name: str, emulated: bool) -> str:
    return f"{name} (emulated)" if emulated else name
