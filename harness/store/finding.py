"""A distinct bug, as opposed to a row that shows it."""

import re
import textwrap
from dataclasses import dataclass, field, replace
from typing import Literal

from harness.codec import digest
from harness.ir.case import Case, GeneratedCase
from harness.protocol.error_text import REWORDED, are_alike
from harness.protocol.names import without_device
from harness.protocol.verdict import Diff, Kind, Picture, Severity, Verdict, backend_label

WITHOUT_TRAIT, WITHOUT_ARGUMENT, WITHOUT_OP = "without trait ", "without argument ", "without op "
NO_ABLATION = "none"  # the plainest case shows the bug, so nothing can be taken away
State = Literal["new", "known", "fixed"]
# Against a good build or a baseline. The first two qualify a new finding, and the others one that
# the baseline had.
Standing = Literal[
    "", "regression", "newly found", "still there", "not replayed", "symptom changed", "duplicate"
]
_LONGEST_ERROR = 90

# One wrong write shows as any of these, depending on what the case returns.
_CONTENTS = {Kind.VALUES, Kind.MUTATION, Kind.GUARD, Kind.GRAD}
_PLACEMENT = {Kind.STRIDE, Kind.OFFSET}


_SYMPTOMS = {
    Kind.VALUES: "returns wrong values",
    Kind.GRAD: "gives a wrong gradient of {}",
    Kind.MUTATION: "leaves wrong values in {}",
    Kind.GUARD: "leaves wrong values outside the inputs",
    Kind.ALIAS: "changes which tensors share memory",
    Kind.SHAPE: "gives a wrong shape",
    Kind.DTYPE: "gives a wrong dtype",
    Kind.STALE_OUTPUT: "overwrites an earlier result",
    Kind.OUT_OF_BOUNDS: "reaches outside a storage",
    Kind.CONTRACT: "breaks a contract:",
    Kind.REJECTED_LAYOUT: "is rejected with",
    Kind.ERROR: "raises",
    Kind.CRASH: "crashes",
    Kind.TIMEOUT: "does not finish",
    Kind.STRIDE: "gives other strides",
    Kind.OFFSET: "gives another storage offset",
    Kind.FLAGS: "gives other tensor flags",
    Kind.MISSING_ERROR: "runs where eager raises",
    Kind.VIEW_OR_COPY: "differs from eager on whether a reshape copies",
    Kind.PRECISION: "loses precision",
}


def headline(diff: Diff) -> str:
    """The symptom, as the rest of a sentence."""
    text = _SYMPTOMS[diff.kind].format(f"`{diff.field.removeprefix('input ').removeprefix('fn.')}`")
    if diff.kind in (Kind.ERROR, Kind.REJECTED_LAYOUT):
        text += " " + textwrap.shorten(diff.actual, _LONGEST_ERROR, placeholder=" ...")
    if diff.kind == Kind.CONTRACT:
        text += f" {diff.note}"
    return (
        text
        + (f" on call {diff.call}" if diff.call > 1 else "")
        + (" after a dynamo reset" if diff.recompiled else "")
    )


def check_id(name: str) -> None:
    """A finding's id names its files, so it must not be a path."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
        raise ValueError(f"the id {name!r:.80} may hold only letters, digits, '-' and '_'")


def symptom_of(shown: Diff | Kind) -> Kind:
    """The kind of failure that triage holds fixed."""
    kind = shown.kind if isinstance(shown, Diff) else shown
    if kind in _CONTENTS:
        return Kind.VALUES
    return Kind.STRIDE if kind in _PLACEMENT else kind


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
    error: str = ""  # an exception's type and words
    site: str = ""  # where it is raised. With one, any op that leads there is the same bug
    arguments: tuple[str, ...] = ()  # of its ops, as in `mode="linear"` or `alpha`
    dtypes: tuple[str, ...] = ()  # if it needs a family of dtypes, and some of those will not do

    @property
    def id(self) -> str:
        general = replace(self, ops=(), traits=(), arguments=(), dtypes=())
        return digest(general if self.site else self)[:8]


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
    signature: Signature | None = None  # once it is reduced
    ablation: str = ""
    diff: Diff | None = None
    pictures: tuple[Picture, ...] = ()
    emulated: bool = False
    location: str = ""  # the part of the compiler without which its case is right
    trials: tuple[Trial, ...] = ()
    upstream: str = ""
    script: str = ""
    script_state: str = ""
    script_output: str = ""  # the end of it
    standing: Standing = ""
    regressed: bool = False  # and nobody has accepted it, whatever its standing is tonight
    first_seen: str = ""  # when an earlier run started; empty if this one is the first
    seen_on: tuple[str, ...] = ()  # the backends that showed it then
    duplicate_of: str = ""  # the finding that has taken over its rows
    as_if: str = ""  # what the backend does as a whole, if that explains it
    rate: str = ""  # how often its case failed when it was run again, unless that was always
    later_id: str = field(default="", compare=False)  # for later runs, if `id` will not do there

    def __post_init__(self) -> None:
        check_id(self.id)

    @property
    def is_untriaged(self) -> bool:
        return self.signature is None and self.data is not None

    @property
    def data(self) -> GeneratedCase | None:
        """Its case, if that can be edited and stored as JSON."""
        return self.case.data if self.case else None

    @property
    def title(self) -> str:
        """One sentence, for a tracker."""
        return self._title + (f" ({self.rate})" if self.rate else "")

    @property
    def _title(self) -> str:
        is_eager = without_device(self.stage) == "contiguous"
        culprit = "eager" if is_eager else backend_label(self.stage, self.emulated)
        # A note that someone has written is a whole sentence already.
        if self.diff is None or self.explanation.endswith("."):
            return f"{culprit}: {self.explanation}"
        if self.signature is None or self.explanation.startswith("not "):
            return f"{culprit} {headline(self.diff)}: {self.explanation}"
        since = f", as if {self.as_if}" if self.as_if else ""
        return f"{culprit}: {self.explanation} {headline(self.diff)}{since}"

    @property
    def lasting_id(self) -> str:
        return self.later_id if self.later_id and self.state == "new" else self.id


@dataclass(frozen=True, slots=True)
class Assignment:
    """The findings that one divergent row shows. A timeout that did not repeat has none."""

    case_id: str
    backend: str
    findings: tuple[str, ...] = ()
    by_ablation: bool = True  # False: only by reduction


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
    """Its id names the bug that this very case shows, on whichever backend."""
    diff = verdict.worst
    assert diff is not None
    name = digest(["untriaged", case.id, symptom_of(diff)])[:8]
    ops = ", ".join(f"`{op}`" for op in dict.fromkeys(case.ops)) or "no op"
    return finding_from(case, verdict, diff, name, f"not reduced; its shortest case has {ops}")


def is_alike(finding: Finding, verdict: Verdict) -> bool:
    if finding.diff is None or (diff := diff_showing(verdict, symptom_of(finding.diff))) is None:
        return False
    return diff.kind != Kind.ERROR or are_alike(diff.actual, finding.diff.actual, least=REWORDED)
