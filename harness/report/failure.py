"""A divergence as a colleague would jot it down."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from harness.ir.case import Case
from harness.protocol.verdict import Diff, Picture, Verdict
from harness.store.finding import headline
from harness.store.records import Entry
from harness.store.run import Run

_MOST_DIFFS = 6
LEGEND = (
    "A, B: a cell of the first input, the second; *: of several; "
    "w: the call changed it; X: it is wrong; .: none of these"
)


def failure_text(case: Case, verdict: Verdict, again: str = "") -> str:
    worst = verdict.worst
    if worst is None:
        return f"{verdict.label}: {verdict.status}" + (
            f" ({verdict.detail})" if verdict.detail else ""
        )
    lines = [*case.outline(), *map(str, verdict.diffs[:_MOST_DIFFS])]
    if len(verdict.diffs) > _MOST_DIFFS:
        lines.append(f"and {len(verdict.diffs) - _MOST_DIFFS} more")
    lines += [*verdict.notes, *picture_lines(verdict.pictures, verdict.backend)]
    lines += [f"again: {again}"] if again else []
    return "\n  ".join([title(verdict.label, worst), *lines])


def title(label: str, diff: Diff) -> str:
    return f"{label}: {headline(diff)} ({diff.kind}, {diff.severity})"


def picture_lines(pictures: Sequence[Picture], backend: str) -> list[str]:
    lines: list[str] = []
    for picture in pictures:
        cells = range(picture.start, picture.start + len(picture.views))
        if not cells:
            continue
        rows = {"cell": "".join(str(at % 10) for at in cells), "views": picture.views}
        if (picture.expected + picture.actual).strip("."):
            rows |= {"eager": picture.expected, f"{backend} ": picture.actual}
        width = max(map(len, rows))
        lines += [f"{picture.caption}:"]
        lines += [f"  {name:{width}}  {' '.join(row)}" for name, row in rows.items()]
    return [*lines, LEGEND] if lines else []


def repeat_command(entry: Entry, backend: str, file: Path) -> str:
    """A command that needs no run folder, for a line in a CI log. `file` is what held the case."""
    drawn = ["--seed", str(entry.seed), "--index", str(entry.index)]
    case = [entry.case.path or str(file)] if entry.index is None else drawn
    return shlex.join(["stridediff", "repro", *case, "-b", backend])


def from_folder(run: Run, folder: Path) -> list[str]:
    """The arguments by which `repro` finds an id of `run`, and runs it as that did."""
    pythons = (
        word for python in run.header.options.workers.python for word in ("--python", python)
    )
    return ["--from", str(folder), *pythons]
