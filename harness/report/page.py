"""`report.html`: one file that needs no network."""

import math
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import jinja2
import pandas as pd

from harness.ir.layouts.registry import LAYOUTS
from harness.ir.properties.registry import FEATURES, PHRASES, features_in
from harness.protocol.verdict import Diff, Status, backend_label
from harness.report import summary, tables
from harness.report.failure import LEGEND, from_folder
from harness.report.results import Counts, Result, Results, backend_order
from harness.report.untested import why_not_replayed
from harness.store.finding import Finding
from harness.store.records import RunSummary
from harness.store.run import Run

_WIDEST, _TALLEST = 40, 12
_TICKS = 4


@dataclass(frozen=True, slots=True)
class _Listed:
    """A finding, with what only the whole run can say of it."""

    finding: Finding
    cases: int
    backends: list[str]  # the labels of all on which it has been seen
    reach: tables.Reach
    traits: list[str]
    why_not_replayed: str

    @property
    def state(self) -> str:
        return "not replayed" if self.why_not_replayed else self.finding.state


def page(
    run: Run,
    folder: Path,
    results: Results,
    counts: Counts,
    skips: pd.DataFrame,
    untested: list[str],
) -> Iterator[str]:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("harness.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.globals.update(marked_rows=_marked_rows, legend=LEGEND, phrases=PHRASES)
    statuses, trend, source = tables.by_status(run), summary.trend(run), from_folder(run, folder)
    labels = dict(zip(backend_order(run), statuses.backend, strict=True))
    return templates.get_template("report.html").generate(
        headline=summary.headline(run),
        outcome=summary.outcome(run),
        warnings=summary.warnings(run),
        properties=summary.properties(run),
        environment=summary.environment(run),
        trend=trend,
        ticks=_ticks(trend),
        statuses=statuses,
        findings=list(_listed(run)),
        source=shlex.join(source),
        layouts=list(LAYOUTS),
        features=list(FEATURES) if len(counts.by_feature) else [],
        by_layout=_cells(counts.by_layout),
        by_feature=_cells(counts.by_feature),
        kinds=counts.by_kind,
        own_code=tables.abridged(run),
        skips=skips,
        untested=untested,
        data={
            "coverage": counts.coverage.to_numpy().tolist(),
            "layouts": list(LAYOUTS),
            "phrases": PHRASES,
            "labels": labels,
            "states": {name: finding.state for name, finding in run.findings.items()},
            "source": source,
        },
        rows=(map(_row, results)),
    )


def _row(row: Result) -> list[str]:
    traits = "+".join(filter(None, (row.traits, row.features)))
    outcome = (row.status, row.kinds, row.finding)
    return [row.case_id, row.case, row.backend, *outcome, traits, row.ops, row.detail]


def _listed(run: Run) -> Iterator[_Listed]:
    rows, reach = run.rows_by_finding(), tables.reach(run)

    def label(name: str, finding: Finding) -> str:
        found = run.backends.get(name)
        return backend_label(
            name, found.emulated if found else finding.emulated and name == finding.stage
        )

    for f in run.listed_findings():
        seen = [label(name, f) for name in (*reach[f.id].stages, *reach[f.id].backends, *f.seen_on)]
        seen += [trial.backend for trial in f.trials if trial.outcome not in list(Status)]
        has = [*f.case.traits, *features_in(f.case)] if f.case else []
        yield _Listed(
            f,
            len({case for case, _ in rows[f.id]}),
            list(dict.fromkeys(seen)),
            reach[f.id],
            list(f.signature.traits if f.signature and f.ablation else has),
            why_not_replayed(run, f) if f.standing == "not replayed" else "",
        )


def _ticks(trend: list[RunSummary]) -> list[int]:
    most = max((night.new + night.known + night.fixed for night in trend), default=0)
    step = max(math.ceil(most / _TICKS), 1)
    return [step * at for at in range(_TICKS + 1)]


def _cells(counts: pd.DataFrame) -> dict[tuple[str, str], tuple[int, int]]:
    rows = counts.itertuples(index=False)
    return {(backend, name): (diverged, executed) for backend, name, executed, diverged in rows}


def _marked_rows(diff: Diff) -> list[str]:
    """The first elements of the field that differs, a row for each run of its last dim."""
    width = diff.shape[-1] if diff.shape and 0 < diff.shape[-1] <= _WIDEST else _WIDEST
    return [diff.marks[at : at + width] for at in range(0, len(diff.marks), width)][:_TALLEST]
