"""The lines of a run's `records.jsonl`. Every report is derived from them."""

from dataclasses import dataclass, field
from typing import Literal

from harness.ir.case import Case
from harness.ir.edits.extra_calls import Change
from harness.protocol.messages import Availability
from harness.protocol.verdict import Verdict
from harness.store.finding import Assignment, Finding
from harness.store.options import Options


@dataclass(frozen=True, slots=True)
class Header:
    version: int
    stridediff: str
    started: str
    options: Options
    files: str = ""  # a digest of the case files of all shards


@dataclass(frozen=True, slots=True)
class Entry:
    """A case of the run, and where it came from."""

    case: Case
    seed: int | None = None
    index: int | None = None
    extra_call: Change | None = None  # it is made of a failed extra call, which changed this


@dataclass(frozen=True, slots=True)
class Ending:
    seconds: float
    triage_seconds: float
    interrupted: bool = False


@dataclass(frozen=True, slots=True)
class RunSummary:
    """One run, as a point of a trend."""

    started: str
    torch: str
    executed: int
    new: int
    known: int
    fixed: int


@dataclass(frozen=True, slots=True)
class BaselineStatistics:
    """What a run keeps of its baseline."""

    folder: str
    trend: tuple[RunSummary, ...]  # up to and including the baseline
    rows: dict[str, int]  # by backend
    executed: dict[str, int]
    effort: float = 0.0  # worker-seconds outside triage, if it had a budget


@dataclass(frozen=True, slots=True)
class Changes:
    """What the diff of `--changed` touches."""

    functions: tuple[str, ...] = ()  # each as its file below torch, a colon and its name
    untraced: tuple[str, ...] = ()  # the other changes, in words
    unpatched: tuple[str, ...] = ()  # the functions whose change is not in torch's files


@dataclass(frozen=True, slots=True)
class Required:
    """What the user has named, beside backends and a patch. A run passes only if it tests each."""

    cases: dict[str, str] = field(default_factory=dict)  # for each id, the file's name
    ops: dict[str, tuple[str, ...]] = field(default_factory=dict)  # with the labels that it covers


@dataclass(frozen=True, slots=True)
class Record:
    """One line. Exactly one field is set."""

    header: Header | None = None
    backend: Availability | None = None
    entry: Entry | None = None
    verdict: Verdict | None = None
    assignment: Assignment | None = None
    finding: Finding | None = None
    ending: Ending | None = None
    fault: str = ""  # triage itself has failed, on a row that then stays unreduced
    started: tuple[str, ...] = ()  # a case's id and a backend, where a resumed run would not know
    hint: str = ""  # why an entry of the known findings has not applied
    baseline: BaselineStatistics | None = None
    changes: Changes | None = None
    required: Required | None = None  # it adds to the earlier ones
    sources: dict[str, str] | None = None  # a hash of each file of the user's that it has read
    clock: float = 0.0  # the seconds used so far
    resumed: Literal["", "with triage", "before triage"] = ""  # the second discards the findings
