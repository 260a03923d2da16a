"""A distinct bug, as opposed to a row that shows it."""

import re
from dataclasses import dataclass, field
from typing import Literal

from harness.codec import digest
from harness.ir.case import Case
from harness.protocol.verdict import Diff, Kind, Picture, Severity, Verdict

WITHOUT_TRAIT, WITHOUT_OP = "without trait ", "without op "
NO_ABLATION = "none"  # the plainest case shows the bug, so nothing can be taken away
State = Literal["new", "known", "fixed"]
# Against a baseline. The first two qualify a new finding, and the others one that the baseline had.
Standing = Literal["", "regression", "newly found", "still there", "not replayed"]

# One wrong write shows as any of these, depending on what the case returns.
_CONTENTS = {Kind.VALUES, Kind.MUTATION, Kind.GUARD, Kind.GRAD}
_PLACEMENT = {Kind.STRIDE, Kind.OFFSET}


_HEADLINES = {
    Kind.VALUES: "returned wrong values",
    Kind.GRAD: "computed a wrong gradient",
    Kind.MUTATION: "left wrong values in an input",
    Kind.GUARD: "left wrong values outside its inputs",
    Kind.ALIAS: "changed which tensors share memory",
    Kind.SHAPE: "gave another shape",
    Kind.DTYPE: "gave another dtype",
    Kind.STALE_OUTPUT: "overwrote an earlier result",
    Kind.ERROR: "raised where eager works",
    Kind.CRASH: "crashed",
    Kind.TIMEOUT: "did not finish",
    Kind.STRIDE: "gave other strides",
    Kind.OFFSET: "gave another storage offset",
    Kind.FLAGS: "gave other tensor flags",
    Kind.MISSING_ERROR: "accepted what eager refuses",
    Kind.VIEW_OR_COPY: "differs from eager on whether a reshape copies",
}


def headline(diff: Diff) -> str:
    when = f" on call {diff.call}" * (diff.call > 1) + " from the graph caches" * diff.recompiled
    return _HEADLINES[diff.kind] + when


def check_id(name: str) -> None:
    """A finding's id names its files, so it must not be a path."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
        raise ValueError(f"the id {name!r:.80} may hold only letters, digits, '-' and '_'")


def symptom_of(diff: Diff) -> Kind:
    """The kind of failure that triage holds fixed."""
    if diff.kind in _CONTENTS:
        return Kind.VALUES
    return Kind.STRIDE if diff.kind in _PLACEMENT else diff.kind


def diff_showing(verdict: Verdict, symptom: Kind) -> Diff | None:
    return next((diff for diff in verdict.diffs if symptom_of(diff) == symptom), None)


@dataclass(frozen=True, slots=True)
class Signature:
    """What a bug needs. It holds no sizes, addresses or frames, so every seed arrives at it."""

    version: int
    stage: str
    kind: Kind
    ops: tuple[str, ...] = ()
    traits: tuple[str, ...] = ()
    file: str = ""  # the id of the case file, whose ops we cannot take apart

    @property
    def id(self) -> str:
        return digest(self)[:8]


@dataclass(frozen=True, slots=True)
class Trial:
    """How one stage did on a finding's case."""

    backend: str
    outcome: str


@dataclass(frozen=True, slots=True)
class Finding:
    id: str
    state: State
    stage: str
    severity: Severity
    kinds: str
    explanation: str
    case: Case | None = None  # the smallest one that shows it
    signature: Signature | None = field(default=None, metadata={"was": "key"})  # once it is reduced
    ablation: str = field(default="", metadata={"was": "cure"})
    diff: Diff | None = None
    pictures: tuple[Picture, ...] = ()
    emulated: bool = False
    location: str = ""  # the pass or lowering inside the stage
    trials: tuple[Trial, ...] = ()
    upstream: str = ""
    script: str = ""
    script_state: str = ""
    standing: Standing = ""
    first_seen: str = ""  # when an earlier run started; empty if this one is the first
    seen_on: tuple[str, ...] = ()  # the backends that showed it then
    duplicate_of: str = ""  # the finding that has taken over its rows

    def __post_init__(self) -> None:
        check_id(self.id)

    @property
    def lasting_id(self) -> str:
        """Its id in later runs. They must not take their own unreduced rows for these."""
        if self.signature or self.state != "new" or self.case is None:
            return self.id
        return digest([self.id, self.case.id])[:8]


@dataclass(frozen=True, slots=True)
class Assignment:
    """The findings that one divergent row shows. A row that did not repeat has none."""

    case_id: str
    backend: str
    findings: tuple[str, ...] = ()
    by_ablation: bool = field(default=True, metadata={"was": "by_cure"})  # False: only by reduction


def finding_from(case: Case, verdict: Verdict, diff: Diff, name: str, explanation: str) -> Finding:
    """A new finding at the verdict's backend, with that verdict as its evidence."""
    return Finding(
        name,
        "new",
        verdict.backend,
        diff.severity,
        verdict.kinds,
        explanation,
        case,
        diff=diff,
        pictures=verdict.pictures,
        emulated=verdict.emulated,
    )


def unreduced_finding(case: Case, verdict: Verdict) -> Finding:
    """Stands for every row of one backend and kind that was not reduced, with `case` as a sample."""
    diff = verdict.worst
    assert diff is not None
    name = digest([verdict.backend, diff.kind, diff.severity])[:8]
    return finding_from(case, verdict, diff, name, f"not reduced: any other {diff.kind} divergence")
