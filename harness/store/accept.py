"""Adds a run's findings to a known-findings file, and leaves what people wrote there alone."""

import os
import shutil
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

_HEAD = f"# Known findings for stridediff. Edit `note`, `upstream` and `torch` freely.\nversion = {KNOWN_VERSION}\n"


@dataclass(frozen=True, slots=True)
class Acceptance:
    added: int
    closed: int  # entries whose range now ends before this release
    stale: tuple[str, ...]  # findings that are fixed, although torch is the same


def accept(run: Run, path: Path) -> Acceptance:
    text = read_text(path) if os.path.lexists(path) else ""
    known = parse_known(text, str(path))
    document = tomlkit.parse(text if tomlkit.parse(text) else text + _HEAD)
    closed, stale = _close_fixed(run, known, document)
    entries = [entry for entry in entries_for(run) if not _is_listed(entry, known, run)]
    if os.path.lexists(path) and not (entries or closed):
        return Acceptance(0, 0, tuple(stale))
    if entries:
        document["version"] = KNOWN_VERSION
    text = document.as_string().rstrip("\n") + "\n" + "".join(map(_toml, entries))
    parse_known(text, str(path))
    _replace(path, text)
    return Acceptance(len(entries), closed, tuple(stale))


def _close_fixed(run: Run, known: Known, document: Any) -> tuple[int, list[str]]:
    closed, stale = 0, []
    fixed = {f.id: f for f in run.findings.values() if f.state == "fixed"}
    tables: list[tuple[str, tuple[Entry, ...]]] = [
        ("finding", known.findings),
        ("case", known.cases),
    ]
    for table, entries in tables:
        for number, entry in enumerate(entries):
            finding = fixed.get(entry.id if isinstance(entry, KnownFinding) else entry.finding)
            if finding is None or not applies(entry, run.torch_for(finding.stage)):
                continue
            release = release_of(run, finding.stage)
            starts = [Version(s.version) for s in SpecifierSet(entry.torch) if s.operator == ">="]
            if starts and max(starts) < release:
                document[table][number]["torch"] = f">={max(starts)},<{release}"
                closed += 1
            else:
                stale.append(finding.id)
    return closed, stale


def _is_listed(entry: Entry, known: Known, run: Run) -> bool:
    if isinstance(entry, KnownFinding):
        torch = run.torch_for(entry.signature.stage)
        return any(
            (old.id, old.case) == (entry.id, entry.case) and applies(old, torch)
            for old in known.findings
        )
    same = [
        old
        for old in known.cases
        if old.id == entry.id and applies(old, run.torch_for(entry.stage))
    ]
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
