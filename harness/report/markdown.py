"""`report.md`, and the draft of a bug report for each finding."""

import re
from collections.abc import Iterable
from dataclasses import asdict

import pandas as pd

from harness.ir.layouts.registry import LAYOUTS
from harness.ir.properties.registry import FEATURES
from harness.ops.registry import catalogue
from harness.protocol.verdict import Status, backend_label
from harness.report import summary, tables
from harness.report.failure import picture_lines
from harness.report.results import Counts, Results, printable_cells
from harness.store.finding import Finding
from harness.store.run import Run

_MOST_ROWS = 100  # a CI job summary holds 1 MB
_LONGEST_CELL = 400
_MOST_RUNS = 14


def escaped(text: object) -> str:
    """Text from a case or an error, which must not become markup."""
    return re.sub(r"([\\`*\[\]<>|~#&!@]|\b_|_\b)", r"\\\1", " ".join(str(text).split()))


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def table(frame: pd.DataFrame) -> str:
    def line(cells: Iterable[object]) -> str:
        return f"| {' | '.join(escaped(str(cell)[:_LONGEST_CELL]) for cell in cells)} |"

    rows = [line(row) for row in frame.head(_MOST_ROWS).itertuples(index=False)]
    more = [f"\nand {len(frame) - _MOST_ROWS} more"] if len(frame) > _MOST_ROWS else []
    return "\n".join([line(frame.columns), "|---" * len(frame.columns) + "|", *rows, *more])


def _pairs(names: list[str], rows: Iterable[tuple[object, ...]]) -> str:
    return table(pd.DataFrame(list(map(printable_cells, rows)), columns=names))


def report(
    run: Run,
    results: Results,
    findings: pd.DataFrame,
    counts: Counts,
    skips: pd.DataFrame,
    untested: list[str],
) -> str:
    verdict, reason = summary.headline(run)
    parts = ["# stridediff report", f"**{verdict}:** {escaped(reason)}.", summary.outcome(run)]
    parts += [f"> {escaped(text)}" for text in summary.warnings(run)]
    parts += [table(statuses := tables.by_status(run)), *map(escaped, summary.properties(run))]
    columns = ["finding", "severity", "title", "seen_on", "kinds", "cases", "repro"]
    shown = findings[columns + (["standing", "now"] if run.baseline else [])]
    for state in ("new", "fixed", "known"):
        if (findings.state == state).any():
            parts += [f"## {state.capitalize()} findings", table(shown[findings.state == state])]
    for heading, frame in tables.abridged(run).items():
        parts += [f"## {heading}", table(frame)]
    if runs := [asdict(night) for night in reversed(summary.trend(run)[-_MOST_RUNS:])]:
        parts += ["## Trend", _pairs(list(runs[0]), (tuple(night.values()) for night in runs))]
    for status, heading in (
        (Status.FLAKY, "Flaky: wrong only now and then"),
        (Status.HARNESS_ERROR, "Faults of stridediff"),
    ):
        if rows := [(row.case, row.label, row.detail) for row in results if row.status == status]:
            parts += [f"## {heading}", _pairs(["case", "backend", "detail"], sorted(rows))]
    for name, found, names in (
        ("layout", counts.by_layout, LAYOUTS),
        ("feature", counts.by_feature, FEATURES),
    ):
        if len(found):
            grid = _by_backend(found, name).reindex(list(names), columns=statuses.backend)
            parts += [
                f"## Diverged / executed, by {name}",
                table(grid.astype(object).fillna("not tested").reset_index()),
            ]
    if len(kinds := counts.by_kind):
        grid = kinds.pivot(index="kind", columns="backend", values="diverged")
        parts += ["## Divergent rows, by kind", table(grid.fillna(0).astype(int).reset_index())]
    if len(coverage := counts.coverage):
        total, pairs = len(catalogue()), len(coverage[["op", "layout"]].drop_duplicates())
        tested = total - len(untested)
        parts += [
            "## Coverage",
            f"{tested} of {total} catalogued ops, and {pairs} pairs of an op and a layout; see `coverage.csv`.",
        ]
    if len(skips):
        parts += ["## Skipped", table(skips)]
    parts += ["## Environment", _pairs(["", "value"], summary.environment(run).items())]
    return "\n\n".join(parts) + "\n"


def _by_backend(counts: pd.DataFrame, down: str) -> pd.DataFrame:
    cells = counts.assign(cell=counts.diverged.astype(str) + "/" + counts.executed.astype(str))
    return cells.pivot(index=down, columns="backend", values="cell")


def _with_code(text: str) -> str:
    """Escaped, but for the code spans in it."""
    parts = text.split("`")
    if not len(parts) % 2:
        return escaped(text)
    return "`".join(
        " ".join(part.split())
        if at % 2
        else re.sub(r"\S(.*\S)?", lambda m: escaped(m[0]), part.replace("\n", " "))
        for at, part in enumerate(parts)
    )


def _releases(run: Run, finding: Finding) -> list[tuple[str, str]]:
    found = [(run.build_for(finding.stage) or run.torch_for(finding.stage), "fails")]
    outcome = {"regression": "passes", "newly found": "fails", "still there": "fails"}
    if run.header.options.findings.against and finding.standing in outcome:
        found.append(("the good build", outcome[finding.standing]))
    elif run.baseline and finding.standing in outcome and not finding.regressed:
        found.append((f"{run.baseline.trend[-1].torch} (the baseline)", outcome[finding.standing]))
    return found


def draft(run: Run, finding: Finding) -> str:
    """In the shape of PyTorch's template for torch.compile bugs."""
    diff = finding.diff
    assert diff is not None
    label = backend_label(finding.stage, finding.emulated)
    parts = [
        f"# {_with_code(finding.title)}",
        "### 🐛 Describe the bug",
    ]
    if finding.emulated:
        parts.append(
            "**Unconfirmed on a GPU.** It was found under emulation; run the script first."
        )
    parts += [
        fenced(finding.script, "python"),
        f"**Expected** (eager), for {escaped(diff.field)}: {escaped(diff.expected)}",
        f"**Actual** ({escaped(label)}): {escaped(diff.actual)}",
    ]
    if finding.trials:
        parts += [
            "Stages tried:",
            _pairs(["stage", "outcome"], ((t.backend, t.outcome) for t in finding.trials)),
        ]
    if finding.location:
        parts.append(f"It goes away with this switched off: {escaped(finding.location)}.")
    if others := run.duplicates_of(finding.id):
        parts += ["With the same cause:", "\n".join(f"- {_with_code(f.title)}" for f in others)]
    parts += [fenced("\n".join([str(diff), *picture_lines(finding.pictures, finding.stage)]))]
    facts = {
        k: v
        for k, v in summary.environment(run).items()
        if k not in ("started", "duration", "seed", "shard", "baseline", "good build")
    }
    parts += [
        "### Error logs",
        fenced(finding.script_output or f"{diff}\nThe script: {finding.script_state}"),
        "### Versions",
        _pairs(["tried on torch", "outcome"], _releases(run, finding)),
        _pairs(["", "value"], facts.items()),
    ]
    parts.append("<!-- Add the output of `python -m torch.utils.collect_env`. -->")
    return "\n\n".join(parts) + "\n"
