"""What the commands print."""

import shlex
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from harness.ir.case import Case
from harness.protocol.messages import Availability
from harness.protocol.names import BackendName
from harness.protocol.requests import Inspection
from harness.protocol.verdict import backend_label
from harness.report import summary
from harness.report.failure import from_folder, picture_lines, title
from harness.store.finding import Finding
from harness.store.run import Run

_MOST_FINDINGS = 15


def say(text: str = "") -> None:
    """Control characters in a message could rewrite the terminal."""
    print("".join(c if c.isprintable() or c == "\n" else "?" for c in text), flush=True)


def table(names: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    grid = Table(*names, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in grid.columns:
        column.overflow = "fold"
    for row in rows:
        for column, cell in zip(grid.columns, row, strict=True):
            column.justify = "left" if isinstance(cell, str) else "right"
        grid.add_row(*(Text(str(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else 160)
    for line in console.render_lines(grid, pad=False):
        say("".join(segment.text for segment in line).rstrip())


def show_run(run: Run, folder: Path, *, has_report: bool = True) -> None:
    from harness.report import tables  # pandas takes longer to import than `repro` may

    for frame in (tables.by_status(run), *tables.abridged(run).values()):
        table(list(frame.columns), frame.itertuples(index=False))
        say()
    listed = run.listed_findings()
    new = [finding for finding in listed if finding.state == "new"]
    for finding in new[:_MOST_FINDINGS]:
        say(_finding_text(finding, folder, from_folder(run, folder)) + "\n")
    if len(new) > _MOST_FINDINGS:
        say(f"{len(new) - _MOST_FINDINGS} more new findings are in the report.")
    for finding in listed:
        if finding.state == "fixed":
            say(
                f"fixed: {finding.id} on {backend_label(finding.stage, finding.emulated)}, {finding.explanation}"
            )
        elif finding.duplicate_of:
            say(f"{finding.standing}: {finding.id} is now {finding.duplicate_of}")
    for text in (*summary.properties(run), *summary.warnings(run), summary.outcome(run)):
        say(text)
    if has_report:
        say(f"Report: {folder / 'report.html'}")


def _finding_text(finding: Finding, folder: Path, source: Sequence[str]) -> str:
    if finding.diff is None or finding.case is None:
        return f"{finding.id}  {finding.explanation}"
    lines = [
        f"{finding.id}  {finding.title} ({finding.diff.kind}, {finding.severity})"
        + (f" [{finding.standing}]" if finding.standing else ""),
        *([f"location: {finding.location}"] if finding.location else []),
        *finding.case.outline(),
        str(finding.diff),
    ]
    if finding.script:
        lines.append(f"script: {folder / 'repros' / finding.id}.py ({finding.script_state})")
    lines.append(f"again: {shlex.join(['stridediff', 'repro', finding.id, *source])}")
    return "\n  ".join(lines)


def show_case(case: Case) -> None:
    say(case.code.rstrip() + "\n")


def show_verdict(verdict: Inspection) -> None:
    say(
        title(verdict.label, verdict.worst)
        if verdict.worst
        else f"{verdict.label}: {verdict.status}"
    )
    details = [verdict.reason, *map(str, verdict.diffs), *verdict.notes]
    for line in filter(None, [*details, *picture_lines(verdict.pictures, verdict.backend)]):
        say(f"  {line}")
    if verdict.fields:
        say()
        rows = (
            (f.call, f.name, f.expected, f.actual, "differs" if f.expected != f.actual else "")
            for f in verdict.fields
        )
        table(["call", "field", "eager", verdict.label, ""], rows)
    say()


def show_backends(found: Iterable[Availability]) -> None:
    def row(a: Availability) -> tuple[str, str, str]:
        state = "unavailable" if a.missing else "emulated" if a.emulated else "available"
        about = [BackendName.parse(a.backend).registration.summary, *a.properties]
        return a.backend, state, a.missing or "; ".join(about)

    found = list(found)
    table(["backend", "state", "notes"], map(row, found))
    machines = (a.environment for a in found if a.environment)
    say(
        "\n"
        + "\n".join(
            dict.fromkeys(f"torch {m['torch']}, Python {m['python']}, {m['cpu']}" for m in machines)
        )
    )
    say(
        "NAME@DEVICE chooses a device, and package.module:callable is your own torch.compile backend."
    )
