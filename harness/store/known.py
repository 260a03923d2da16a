"""The known-findings file: TOML that people edit."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from harness.codec import decode
from harness.errors import InputError
from harness.ir.case import GeneratedCase
from harness.ir.programs.labels import is_label, labels
from harness.ir.properties.traits import TRAITS
from harness.ir.tensors.dtypes import ALL
from harness.protocol.names import reject_misspelling
from harness.protocol.verdict import Kind
from harness.store.case_files import read_text
from harness.store.finding import (
    NO_ABLATION,
    WITHOUT_ARGUMENT,
    WITHOUT_OP,
    WITHOUT_TRAIT,
    Signature,
    check_id,
)
from harness.store.migrations import (
    EARLIER_NAMES,
    KNOWN_VERSION,
    SIGNATURE_VERSION,
    require_readable,
    upgraded_entry,
)
from harness.store.results import WrongResult
from harness.store.toml import parse_toml

SHIPPED = Path(__file__).with_name("known.toml")
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class KnownFinding:
    """A `[[finding]]`: a bug that any generated case may run into."""

    id: str
    signature: Signature
    ablation: str
    case: GeneratedCase
    note: str = ""
    upstream: str = ""
    torch: str = ""
    duplicate_of: str = ""  # the entry with the same cause, under whose id its rows are shown
    location: str = ""  # the part of the compiler without which its case is right

    def __post_init__(self) -> None:
        _check(self.id, self.torch, self.signature.stage)
        require_readable(self.signature.version, SIGNATURE_VERSION)
        traits, ablation = list(self.signature.traits), self.ablation
        if ablation.startswith(WITHOUT_TRAIT):
            traits.append(ablation.removeprefix(WITHOUT_TRAIT))
        elif ablation != NO_ABLATION and not ablation.startswith((WITHOUT_OP, WITHOUT_ARGUMENT)):
            forms = f"'{WITHOUT_TRAIT}NAME', '{WITHOUT_ARGUMENT}NAME', '{WITHOUT_OP}NAME' or '{NO_ABLATION}'"
            raise ValueError(f"the ablation {ablation!r} must be {forms}")
        if unknown := [name for name in traits if name not in TRAITS]:
            raise ValueError(f"unknown trait {unknown[0]!r} (choose from {', '.join(TRAITS)})")
        if unknown := [name for name in self.signature.dtypes if name not in ALL]:
            raise ValueError(f"the signature names the unknown dtype {unknown[0]!r}")
        self._check_ops()

    def _check_ops(self) -> None:
        """An entry that names an op which no case can have would never apply."""
        own, ops = labels(self.case.steps) - {""}, self.signature.ops
        named = (
            [self.ablation.removeprefix(WITHOUT_OP)] if self.ablation.startswith(WITHOUT_OP) else []
        )
        faults = [("ablation", op) for op in named if op not in {*own, *ops}]
        faults += [("signature", op) for op in ops if op not in own and not is_label(op)]
        for part, op in faults[:1]:
            has = ", ".join(sorted(own)) or "none"
            raise ValueError(f"the {part} names the op {op!r}, but its case's ops are: {has}")


@dataclass(frozen=True, slots=True)
class KnownCase:
    """A `[[case]]`: the expected outcome of one case, which is usually a file."""

    id: str
    finding: str
    backends: tuple[str, ...]
    kinds: tuple[Kind, ...]
    stage: str
    name: str = ""
    note: str = ""
    upstream: str = ""
    torch: str = ""
    results: tuple[WrongResult, ...] = ()  # version 2 has none, which stands for any of its kinds

    def __post_init__(self) -> None:
        _check(self.finding, self.torch, self.stage, *self.backends)


@dataclass(frozen=True, slots=True)
class Known:
    findings: tuple[KnownFinding, ...] = ()
    cases: tuple[KnownCase, ...] = ()


def _check(finding: str, releases: str, *backends: str) -> None:
    check_id(finding)
    try:
        SpecifierSet(releases)
        for backend in backends:
            reject_misspelling(backend)
    except InvalidSpecifier:
        raise ValueError(f"torch: {releases!r} is not a range such as '>=2.9,<2.16'") from None
    except InputError as error:
        raise ValueError(f"stage or backends: {error}") from None


def applies(entry: KnownFinding | KnownCase, torch: str) -> bool:
    """A nightly or a local build counts as the release that it leads to."""
    return Version(torch).base_version in SpecifierSet(entry.torch)


def known_for(choice: str | None) -> Known:
    """None chooses the shipped file, and an empty name no file."""
    if choice is None:
        return _shipped()
    return load_known(Path(choice)) if choice else Known()


@functools.cache
def _shipped() -> Known:
    return load_known(SHIPPED)


def load_known(path: Path) -> Known:
    return parse_known(read_text(path), str(path))


def parse_known(text: str, name: str) -> Known:
    data = parse_toml(text, name)
    if not data:
        return Known()
    try:
        if "version" not in data:
            raise ValueError(f"it must start with version = {KNOWN_VERSION}")
        require_readable(data.pop("version"), KNOWN_VERSION)
    except ValueError as error:
        raise InputError(f"{name}:{_line_of(text, 'version', 0)}: {error}") from None
    for table, entries in data.items():
        if table not in ("finding", "case") or not isinstance(entries, list):
            place = f"{name}:{_line_of(text, table, 0)}"
            raise InputError(f"{place}: {table!r} is neither a [[finding]] nor a [[case]] entry")
    return Known(
        _entries(KnownFinding, "finding", data, text, name),
        _entries(KnownCase, "case", data, text, name),
    )


def _entries(
    kind: type[T], table: str, data: dict[str, Any], text: str, name: str
) -> tuple[T, ...]:
    headers = [m.start() for m in re.finditer(rf"^[ \t]*\[\[\s*{table}\s*\]\]", text, re.MULTILINE)]
    entries = []
    for number, entry in enumerate(data.get(table, ())):
        try:
            entries.append(decode(kind, upgraded_entry(entry)))
        except (ValueError, RecursionError) as error:
            start = headers[number] if number < len(headers) else 0
            named = re.match(r"(?:the |unknown field ')?(case\.(?:calls|program)|\w+)", str(error))
            line = _line_of(text, named[1] if named else "", start)
            raise InputError(f"{name}:{line}: [[{table}]] number {number + 1}: {error}") from None
    return tuple(entries)


def _line_of(text: str, name: str, start: int) -> int:
    """The line that sets `name` in the entry at `start`, or else the entry's first."""
    following = re.compile(r"\n[ \t]*\[\[\s*\w+\s*\]\]").search(text, start) if start else None
    names = "|".join(map(re.escape, (name, EARLIER_NAMES.get(name, name))))
    setting = re.compile(rf"^[ \t\[]*(?:{names})\s*[=.\]]", re.MULTILINE)
    found = setting.search(text, start + bool(start), following.start() if following else len(text))
    return text.count("\n", 0, found.start() if found else start) + 1
