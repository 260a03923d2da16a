"""What the user asked of a run."""

from dataclasses import dataclass, fields

from harness.protocol.messages import Preload
from harness.protocol.verdict import Severity
from harness.store.finding import Finding


@dataclass(frozen=True, slots=True)
class Options:
    """What the user asked for."""

    backends: tuple[str, ...] = ()  # empty: the default ones that are available
    paths: tuple[str, ...] = ()
    seed: int = 0
    cases: int | None = None
    budget: float | None = None
    layouts: int = 0
    ops: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    traits: tuple[str, ...] = ()
    jobs: int = 1
    timeout: float = 120.0
    memory: float = 8.0
    python: tuple[str, ...] = ()  # each an EXE, or BACKEND=EXE
    known: str | None = None  # None: the shipped file; empty: none at all
    triage: bool = True
    triage_budget: float | None = None
    fail_on_drift: bool = False
    batch: bool = True
    probe: bool = False  # the default backends are the shipped helpers
    baseline: str | None = None
    shard: int = 1
    shards: int = 1
    scheduler: str | None = None
    trust: bool = False
    imports: tuple[str, ...] = ()
    op_files: tuple[str, ...] = ()  # absolute
    only: tuple[str, ...] = ()
    without: tuple[str, ...] = ()
    changed: str | None = None

    @property
    def preload(self) -> Preload:
        return Preload(self.imports, self.op_files)

    def owns(self, number: int) -> bool:
        """Whether the case or finding with this number belongs to this shard."""
        return number % self.shards == self.shard - 1

    def differences(self, other: "Options", *ignored: str) -> list[str]:
        """Those that could change a verdict or a finding, each with both values."""
        harmless = {"jobs", "scheduler", "batch", "trust", *ignored}
        pairs = ((f.name, getattr(self, f.name), getattr(other, f.name)) for f in fields(self))
        return [
            f"{name} {_shown(ours)}, not {_shown(theirs)}"
            for name, ours, theirs in pairs
            if ours != theirs and name not in harmless
        ]

    def fails(self, finding: Finding) -> bool:
        return finding.state == "new" and (finding.severity != Severity.DRIFT or self.fail_on_drift)


def _shown(value: object) -> str:
    text = ",".join(value) if isinstance(value, tuple) else "" if value is None else str(value)
    return text or "unset"
