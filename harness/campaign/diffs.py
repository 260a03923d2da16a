"""Reads a unified diff, and finds its hunks in a file that may have them applied or not."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from harness.codec import digest
from harness.errors import InputError, UnavailableError
from harness.store.case_files import read_text

_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_IN_TORCH = re.compile(r"(?:.*/)?torch/(.+\.py)|(?:[ab]/)?(_\w+/.+\.py|_\w+\.py)")


class ChangedLine(NamedTuple):
    number: int
    is_applied: bool


@dataclass(frozen=True, slots=True)
class Patch:
    path: str
    digest: str
    files: dict[str, list[Any]]  # by the path of each Python file below torch, each commit's hunks
    deleted: tuple[str, ...]  # Python files below torch
    others: tuple[str, ...]

    def changed_lines(self, name: str, lines: Sequence[str]) -> list[ChangedLine]:
        """A file that has the commits fits the last one first, and one that has none the first."""
        commits, misfit = self.files[name], None
        for order, to_new in ((commits[::-1], False), (commits, True)):
            numbered = list(enumerate(lines, 1))
            found: list[ChangedLine] = []
            for hunk in (hunk for commit in order for hunk in commit):
                if (place := _place_of(hunk, [text for _, text in numbered])) is None:
                    misfit = misfit or hunk
                    break
                is_applied = place.is_applied and not (to_new and len(commits) > 1)
                found += (ChangedLine(numbered[at][0], is_applied) for at in place.edited())
                if place.is_applied != to_new and len(commits) > 1:
                    place.flip(numbered)
            else:
                return found
        where = f"the hunk at line {misfit.target_start if misfit else 0} of {name}"
        raise InputError(f"{self.path}: {where} does not fit the torch under test")


def read_patch(path: str) -> Patch:
    try:
        import unidiff
    except ImportError:
        raise UnavailableError("--changed needs unidiff: pip install unidiff") from None
    # A diff holds the bytes of each file as they are, and only those of Python files matter here.
    text = _COLOUR.sub("", read_text(Path(path), errors="replace"))
    if "\0" in text[:100]:
        raise InputError(f"{path}: it is not UTF-8 text")
    try:
        changed = unidiff.PatchSet(text)
    except unidiff.UnidiffParseError as error:
        raise InputError(f"{path}: it is no unified diff: {str(error).strip():.100}") from None
    files: dict[str, list[Any]] = {}
    deleted, others = [], []
    for file in changed:
        old, new = (n.partition("\t")[0].strip() for n in (file.source_file, file.target_file))
        if not (found := _IN_TORCH.fullmatch(old if new == "/dev/null" else new)):
            others.append(file.path)
        elif new == "/dev/null":
            deleted.append(found[1] or found[2])
            files.pop(deleted[-1], None)
        else:
            files.setdefault(found[1] or found[2], []).append(file)
    if not files:
        only = [*(f"deletes {name}" for name in deleted), *(f"changes {name}" for name in others)]
        cause = f"it only {only[0]}" if only else "it is empty, or no unified diff"
        raise InputError(f"{path}: it changes no function in torch's Python source: {cause}")
    return Patch(path, digest(text), files, tuple(deleted), tuple(others))


@dataclass(frozen=True, slots=True)
class _Place:
    """Where some rows of a hunk lie in a file."""

    rows: Sequence[Any]
    start: int  # from 0
    is_applied: bool

    def side(self, *, new: bool) -> list[str]:
        return [row.value.rstrip("\n") for row in self.rows if row.line_type != "+-"[new]]

    @property
    def text(self) -> list[str]:
        return self.side(new=self.is_applied)

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    def edited(self) -> list[int]:
        """The edited lines that the file has, or if it has none, the lines before the others."""
        present: list[int] = []
        beside: list[int] = []
        at, absent = self.start - 1, "+-"[self.is_applied]
        for row in self.rows:
            at += row.line_type != absent
            if not row.is_context:
                (beside if row.line_type == absent else present).append(max(at, 0))
        return present or beside

    def flip(self, numbered: list[tuple[int, str]]) -> None:
        """Applies it, or takes it back. Every line keeps the number of the place where it is."""
        numbers = [number for number, _ in numbered[self.start : self.end]]
        other = enumerate(self.side(new=not self.is_applied))
        numbered[self.start : self.end] = [
            (numbers[min(at, len(numbers) - 1)], t) for at, t in other
        ]


def _place_of(hunk: Any, lines: Sequence[str]) -> _Place | None:
    """By its text, since the installed file may be of another commit."""
    rows = [row for row in hunk if row.is_context or row.is_added or row.is_removed]
    edited = [at for at, row in enumerate(rows) if not row.is_context]
    stripped = [line.strip() for line in lines]

    def places(near: Sequence[Any]) -> Iterator[_Place]:
        for is_applied in (True, False):
            text = [line.strip() for line in _Place(near, 0, is_applied).text]
            for at in (at for at, line in enumerate(stripped) if any(text) and line == text[0]):
                if stripped[at : at + len(text)] == text:
                    yield _Place(near, at, is_applied)

    def doubt(place: _Place) -> tuple[int, bool]:
        """One side may be a part of the other, or differ from it only in its indentation."""
        return -len(place.text), lines[place.start : place.end] != place.text

    for context in range(len(rows), -1, -1) if edited else ():  # less and less of it, as in `patch`
        found = list(places(rows[max(edited[0] - context, 0) : edited[-1] + context + 1]))
        found.sort(key=lambda place: abs(place.start + 1 - hunk.target_start))
        if there := [p for p in found if p.start < found[0].end and found[0].start < p.end]:
            return min(there, key=doubt)
    return None
