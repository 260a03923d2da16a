"""The ledger's tables, and the draft report of each entry."""

import re
from collections.abc import Sequence
from pathlib import Path

from harness.protocol.verdict import Severity, backend_label
from harness.report.markdown import fenced
from harness.store.case_files import read_text
from tools.ledger_entries import Bug

_TABLES = "<!-- `python -m tools.ledger --record` writes everything below from bugs.toml. -->"
_HEADINGS = {
    (Severity.WRONG, True): "Silent wrong results from ordinary calls",
    (Severity.BROKEN, True): "Errors and crashes from ordinary calls",
    (Severity.WRONG, False): "Silent wrong results from rare calls",
    (Severity.BROKEN, False): "Errors and crashes from rare calls",
}
_DRIFT = "Drift"
_EMULATED = "Found under emulation"
_COLUMNS = ("What goes wrong", "Needs", "Stage", "Fails on", "Passes on", "Upstream")
_LOG_LINES = 16
_NOISE = re.compile(
    r"^(frame #\d|Extension modules|W\d{4} |Thread 0x.*(\n  File.*)*| *[~^]+$).*\n?", re.MULTILINE
)
_FOLDERS = re.compile(r"(?<![\w./:])/(?:[\w.+-]+/)+")


def page(folder: Path, bugs: Sequence[Bug]) -> str:
    """The folder's README, with its tables made anew."""
    parts = [read_text(folder / "README.md").partition(_TABLES)[0] + _TABLES, _counts(bugs)]
    head = [_line(_COLUMNS), "|---" * len(_COLUMNS) + "|"]
    for heading in (*_HEADINGS.values(), _EMULATED, _DRIFT):
        if group := sorted((b for b in bugs if _heading(b) == heading), key=_project):
            parts += [f"## {heading} ({len(group)})", "\n".join([*head, *map(_row, group)])]
    return "\n\n".join(parts) + "\n"


def draft(bug: Bug, script: str, output: str, versions: str) -> str:
    """In the shape of PyTorch's template for bugs."""
    origin = "**Unconfirmed on a GPU.** It was found under emulation; run the script first."
    if bug.confirmed_on:
        origin = f"It was found under emulation, and the script fails on {bug.confirmed_on} too."
    parts = [
        f"# {bug.summary.removesuffix('.')}",
        "### 🐛 Describe the bug",
        *[origin] * bug.emulated,
        fenced(script, "python"),
        *([f"Possibly related: {', '.join(bug.upstream)}."] if bug.upstream else []),
        "### Error logs",
        fenced(_log(output)),
        "### Versions",
        f"{versions}, {'emulated ' * bug.emulated}on the CPU. It fails on {', '.join(bug.fails)}"
        + (f", and passes on {', '.join(bug.passes)}." if bug.passes else "."),
        "<!-- Add the output of `python -m torch.utils.collect_env`. -->",
    ]
    return "\n\n".join(parts) + "\n"


def _log(output: str) -> str:
    """The end of it, without what is particular to one machine."""
    lines = _FOLDERS.sub("", _NOISE.sub("", output)).strip().splitlines()
    return "\n".join(line[:300].rstrip() for line in lines[-_LOG_LINES:])


def _heading(bug: Bug) -> str:
    return _EMULATED if bug.emulated else _HEADINGS.get((bug.severity, bug.ordinary), _DRIFT)


def _project(bug: Bug) -> str:
    if bug.emulated:
        return "torch, under emulation"
    return "torch_xla" if bug.stage.startswith("xla") else "torch"


def _counts(bugs: Sequence[Bug]) -> str:
    causes = [bug for bug in bugs if not bug.same_cause_as and bug.severity != Severity.DRIFT]
    lines = [
        _line(["Distinct causes, drift aside", "All", "Silent", "From ordinary calls"]),
        "|---" * 4 + "|",
    ]
    for project in sorted(set(map(_project, causes))):
        group = [bug for bug in causes if _project(bug) == project]
        silent = sum(bug.severity == Severity.WRONG for bug in group)
        lines.append(_line([project, len(group), silent, sum(bug.ordinary for bug in group)]))
    return "\n".join(lines)


def _row(bug: Bug) -> str:
    links = [f"[{r}](https://github.com/{r.replace('#', '/issues/')})" for r in bug.upstream]
    files = [f"[Script]({bug.name}.py)", f"[draft](drafts/{bug.name}.md)"]
    if bug.same_cause_as:
        files.append(f"[same cause]({bug.same_cause_as}.py)")
    return _line(
        [
            f"{bug.summary} {', '.join(files)}",
            ", ".join(need.value for need in bug.needs) or "none",
            backend_label(bug.stage, bug.emulated) + _confirmation(bug),
            ", ".join(bug.fails),
            ", ".join(bug.passes),
            ", ".join(links) or "none found",
        ]
    )


def _confirmation(bug: Bug) -> str:
    if not bug.emulated:
        return ""
    return f", confirmed on {bug.confirmed_on}" if bug.confirmed_on else ", unconfirmed on a GPU"


def _line(cells: Sequence[object]) -> str:
    return f"| {' | '.join(map(str, cells))} |"
