"""Adds a run's findings to a known-findings file, and leaves what people wrote there alone."""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from harness.codec import encode
from harness.errors import InputError
from harness.store.case_files import read_text
from harness.store.known import Known, KnownCase, KnownFinding, applies, parse_known
from harness.store.known_entries import Entry, entries_for, release_of
from harness.store.migrations import KNOWN_VERSION
from harness.store.results import uncovered
from harness.store.run import Run

_KINDS = ("finding", "case")
_TABLES = re.compile(r"^(?=[ \t]*\[\[[ \t]*(?:finding|case)[ \t]*\]\])", re.MULTILINE)
_HEAD = f"# Known findings for stridediff. Edit `note`, `upstream` and `torch` freely.\nversion = {KNOWN_VERSION}\n"


@dataclass(frozen=True, slots=True)
class Acceptance:
    added: int
    closed: int  # entries whose range now ends before this release
    stale: tuple[str, ...]  # findings that are fixed, although torch is the same


def accept(run: Run, path: Path) -> Acceptance:
    """tomlkit keeps comments, but is slow, so it is given only the entries that change."""
    text = read_text(path) if os.path.lexists(path) else ""
    known = parse_known(text, str(path))
    ranges, stale = _fixed(run, known)
    listed: dict[str, list[Entry]] = defaultdict(list)
    stored: list[Entry] = [*known.findings, *known.cases]
    for old in stored:
        listed[old.id].append(old)
    entries = [entry for entry in entries_for(run) if not _is_listed(entry, listed[entry.id], run)]
    if os.path.lexists(path) and not (entries or ranges):
        return Acceptance(0, 0, tuple(stale))
    head, *parts = _TABLES.split(text)
    places = {kind: [at for at, p in enumerate(parts) if _table_of(p) == kind] for kind in _KINDS}
    if [len(places[kind]) for kind in _KINDS] != [len(known.findings), len(known.cases)]:
        head, parts = text, []  # they are written in some other way
    document = tomlkit.parse(head if tomlkit.parse(head) else head + _HEAD)
    for (table, number), releases in ranges.items():
        part: Any = tomlkit.parse(parts[places[table][number]]) if parts else document
        part[table][0 if parts else number]["torch"] = releases
        if parts:
            parts[places[table][number]] = part.as_string()
    if entries:
        document["version"] = KNOWN_VERSION
    added = "".join(map(_toml, entries))
    text = "".join([document.as_string(), *parts]).rstrip("\n") + "\n" + added
    parse_known(_HEAD + added if parts else text, str(path))
    _replace(path, text)
    return Acceptance(len(entries), len(ranges), tuple(stale))


def _table_of(part: str) -> str:
    return part.partition("]")[0].strip("[ \t")


def _fixed(run: Run, known: Known) -> tuple[dict[tuple[str, int], str], list[str]]:
    """The new range of each entry that this release has fixed, and the findings that it cannot date."""
    ranges, stale = {}, []
    fixed = {f.id: f for f in run.findings.values() if f.state == "fixed"}
    tables: tuple[Sequence[Entry], ...] = known.findings, known.cases
    for table, entries in zip(_KINDS, tables, strict=True):
        for number, entry in enumerate(entries):
            finding = fixed.get(entry.id if isinstance(entry, KnownFinding) else entry.finding)
            if finding is None or not applies(entry, run.torch_for(finding.stage)):
                continue
            release = release_of(run, finding.stage)
            starts = [Version(s.version) for s in SpecifierSet(entry.torch) if s.operator == ">="]
            if starts and max(starts) < release:
                ranges[table, number] = f">={max(starts)},<{release}"
            else:
                stale.append(finding.id)
    return ranges, stale


def _is_listed(entry: Entry, namesakes: Sequence[Entry], run: Run) -> bool:
    if isinstance(entry, KnownFinding):
        torch = run.torch_for(entry.signature.stage)
        findings = (old for old in namesakes if isinstance(old, KnownFinding))
        return any(old.case == entry.case and applies(old, torch) for old in findings)
    torch = run.torch_for(entry.stage)
    same = [old for old in namesakes if isinstance(old, KnownCase) and applies(old, torch)]
    return all(
        any(
            backend in old.backends
            and not uncovered(run.verdicts[entry.id, name].diffs, old.results)
            for old in same
        )
        for name in run.backends
        if (backend := run.located(name)) in entry.backends
    )


def _toml(entry: Entry) -> str:
    fields = encode(entry)
    first = {
        name: fields.pop(name)
        for name in ("id", "duplicate_of", "name", "note", "upstream", "torch")
        if name in fields
    }
    if case := fields.pop("case", None):
        fields |= {f"case.program.{name}": value for name, value in case.pop("program").items()}
        fields |= {f"case.{name}": value for name, value in case.items()}
    results = "".join(f"  {_inline(result)},\n" for result in fields.pop("results", ()))
    lines = [f"{name} = {_inline(value)}\n" for name, value in (first | fields).items()]
    if isinstance(entry, KnownCase):
        return f"\n[[case]]\n{''.join(lines)}results = [\n{results}]\n"
    program = "".join(f"#   {line}\n" for line in entry.case.program.body)  # for whoever reviews it
    return f"\n[[finding]]\n{program}" + "".join(lines)


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (
            f"{tomlkit.key(name).as_string()} = {_inline(item)}" for name, item in value.items()
        )
        return "{ " + ", ".join(pairs) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    if isinstance(value, str):  # TOML has no way to write a lone surrogate
        value = value.encode(errors="backslashreplace").decode()
    return str(tomlkit.item(value).as_string())


def _replace(path: Path, text: str) -> None:
    """All at once, so that a full disk cannot cost the user their notes."""
    target = path.resolve()
    partial = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        partial.write_text(text, encoding="utf-8")
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        if partial.exists():
            partial.unlink()
        raise InputError(f"{path}: {error.strerror}") from None
