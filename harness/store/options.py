"""What the user asked of a run, grouped by who reads it."""

from dataclasses import asdict, dataclass, fields, is_dataclass, make_dataclass, replace
from typing import Any

from harness.codec import decode, encode
from harness.protocol.preload import Preload


@dataclass(frozen=True, slots=True)
class CaseOptions:
    """Which cases the run holds."""

    paths: tuple[str, ...] = ()
    seed: int = 0
    cases: int | None = None
    layouts: int = 0
    changed: str | None = None
    probe: bool = False  # the default backends are the shipped helpers
    shard: int = 1
    shards: int = 1

    def owns(self, number: int) -> bool:
        """Whether the case or finding with this number belongs to this shard."""
        return number % self.shards == self.shard - 1


@dataclass(frozen=True, slots=True)
class FilterOptions:
    """The names that `Filter.parse` takes."""

    ops: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    traits: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    without: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class WorkerOptions:
    """For the runner."""

    jobs: int = 1
    timeout: float = 120.0
    memory: float = 8.0
    python: tuple[str, ...] = ()  # each an EXE, or BACKEND=EXE
    scheduler: str | None = None
    batch: bool = True
    imports: tuple[str, ...] = ()
    op_files: tuple[str, ...] = ()  # absolute

    @property
    def preload(self) -> Preload:
        return Preload(self.imports, self.op_files)


@dataclass(frozen=True, slots=True)
class FindingOptions:
    """For triage."""

    known: str | None = None  # None: the shipped file; empty: none at all
    triage: bool = True
    triage_budget: float | None = None
    fail_on_drift: bool = False
    against: str | None = None  # the interpreter of a good build


@dataclass(frozen=True, slots=True)
class Options:
    """They are stored, and told to people, as one flat table."""

    backends: tuple[str, ...] = ()  # empty: the default ones that are available
    selection: CaseOptions = CaseOptions()
    filter: FilterOptions = FilterOptions()
    workers: WorkerOptions = WorkerOptions()
    findings: FindingOptions = FindingOptions()
    budget: float | None = None
    baseline: str | None = None
    trust: bool = False

    @property
    def flat(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, value in asdict(self).items():
            found |= value if name in _GROUPS else {name: value}
        return found

    def but(self, **changes: Any) -> "Options":
        """With other values, each under the name that it has in its group."""
        groups = {
            name: replace(
                getattr(self, name), **{key: changes.pop(key) for key in own & changes.keys()}
            )
            for name, own in _GROUPS.items()
        }
        return replace(self, **groups, **changes)

    def to_data(self) -> dict[str, Any]:
        usual = Options().flat
        return {name: encode(value) for name, value in self.flat.items() if value != usual[name]}

    @classmethod
    def from_data(cls, data: Any) -> "Options":
        return cls().but(**vars(decode(_Flat, data)))

    def differences(self, other: "Options", *ignored: str) -> list[str]:
        """Those that could change a verdict or a finding, each with both values."""
        harmless, theirs = {"jobs", "scheduler", "batch", "trust", *ignored}, other.flat
        return [
            f"{name} {_shown(ours)}, not {_shown(theirs[name])}"
            for name, ours in self.flat.items()
            if ours != theirs[name] and name not in harmless
        ]


_GROUPS = {
    group.name: {field.name for field in fields(group.default)}
    for group in fields(Options)
    if is_dataclass(group.default)
}
_Flat = make_dataclass(
    "_Flat",
    [
        (field.name, field.type, field.default)
        for outer in fields(Options)
        for field in (fields(outer.default) if is_dataclass(outer.default) else [outer])
    ],
)


def _shown(value: object) -> str:
    text = ",".join(value) if isinstance(value, tuple) else "" if value is None else str(value)
    return text or "unset"
