"""`report.html`: one file that needs no network."""

from typing import Any

import jinja2
import pandas as pd

from harness.ir.layouts.registry import LAYOUTS
from harness.protocol.verdict import Diff, backend_label
from harness.report import summary, tables
from harness.report.failure import LEGEND
from harness.store.run import Run

_ROW_COLUMNS = ["case", "backend", "status", "kinds", "finding", "traits", "ops", "detail"]
_WIDEST, _TALLEST = 40, 12


def page(run: Run, results: pd.DataFrame, coverage: pd.DataFrame) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("harness.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.globals.update(label=backend_label, marked_rows=_marked_rows, legend=LEGEND)
    rows = results.assign(
        backend=[
            backend_label(*pair) for pair in zip(results.backend, results.emulated, strict=True)
        ]
    )
    return templates.get_template("report.html").render(
        outcome=summary.outcome(run),
        warnings=summary.warnings(run),
        properties=summary.properties(run),
        environment=summary.environment(run),
        trend=summary.trend(run),
        statuses=tables.by_status(results),
        findings=run.listed_findings(),
        reach=tables.reach(run),
        counts={
            name: len({case for case, _ in rows}) for name, rows in run.rows_by_finding().items()
        },
        layouts=_grid(tables.by_layout(results), "backend", "layout"),
        features=_grid(tables.by_feature(results), "feature", "backend"),
        kinds=tables.by_kind(results),
        own_code=tables.abridged(run),
        skips=tables.skips(run),
        coverage=coverage.to_numpy().tolist(),
        untested=tables.untested_ops(coverage),
        traits=list(LAYOUTS),
        columns=_ROW_COLUMNS,
        rows=rows[_ROW_COLUMNS].to_numpy().tolist(),
    )


def _grid(counts: pd.DataFrame, down: str, across: str) -> dict[str, Any]:
    cells = {
        (row[down], row[across]): (row["diverged"], row["executed"])
        for row in counts.to_dict("records")
    }
    return {
        "down": list(counts[down].unique()),
        "across": list(counts[across].unique()),
        "cells": cells,
    }


def _marked_rows(diff: Diff) -> list[str]:
    """The first elements of the field that differs, a row for each run of its last dim."""
    width = diff.shape[-1] if diff.shape and 0 < diff.shape[-1] <= _WIDEST else _WIDEST
    return [diff.marks[at : at + width] for at in range(0, len(diff.marks), width)][:_TALLEST]
