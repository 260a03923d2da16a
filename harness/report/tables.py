"""A run as pandas tables."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import pandas as pd

from harness.protocol.verdict import Status, Verdict, backend_label
from harness.report.changed import reach_rows
from harness.report.results import Result, Results, backend_order, place, table
from harness.report.support import support_rows
from harness.store.finding import Finding
from harness.store.run import Run

_MOST_OPS = 20
_FINDINGS = "finding state severity backend stage kinds cases repro emulated location explanation repro_state upstream"
_FIELDS = "case_id case backend emulated call field kind severity expected actual note"


def ordered_verdicts(run: Run, verdicts: Iterable[Verdict] | None = None) -> list[Verdict]:
    backends, chosen = backend_order(run), run.verdicts.values() if verdicts is None else verdicts
    return sorted(chosen, key=lambda v: place(v, run.entries[v.case_id], backends))


def results(run: Run) -> pd.DataFrame:
    return pd.concat(Results(run).frames(), ignore_index=True)


def script_path(finding: Finding) -> str:
    return f"repros/{finding.id}.py" if finding.script and finding.diff else ""


def backends_of(run: Run, rows: list[tuple[str, str]], finding: Finding) -> list[str]:
    seen = {backend for _, backend in rows} or set(finding.seen_on)
    return [name for name in run.backends if name in seen] or [finding.stage]


class Reach(NamedTuple):
    """What a finding affects, its duplicates included."""

    backends: list[str]
    stages: list[str]
    ops: list[str]


def reach(run: Run) -> dict[str, Reach]:
    rows = run.rows_by_finding()
    members = {f.id: [f, *run.duplicates_of(f.id)] for f in run.listed_findings()}
    return {
        name: Reach(
            backends_of(run, rows[name], found[0]),
            list(dict.fromkeys(f.stage for f in found)),
            list(dict.fromkeys(op for f in found if f.case for op in f.case.ops)),
        )
        for name, found in members.items()
    }


def findings(run: Run) -> pd.DataFrame:
    rows, reached = run.rows_by_finding(), reach(run)

    def row(f: Finding) -> tuple[Any, ...]:
        backends, stages, ops = reached[f.id]
        backend = f.stage if f.stage in backends else backends[0]
        cases = len({case_id for case_id, _ in rows[f.id]})
        head = (f.id, f.state, str(f.severity), backend, f.stage, f.kinds, cases, script_path(f))
        return (
            *head,
            f.emulated,
            f.location,
            f.explanation,
            f.script_state,
            f.upstream,
            "+".join(backends),
            f.standing,
            f.first_seen or run.header.started,
            *(f.title, "+".join(stages), "+".join(ops), f.duplicate_of, f.rate),
        )

    more = "seen_on standing first_seen title stages ops now rate"
    return table(f"{_FINDINGS} {more}", map(row, run.listed_findings()))


def fields(run: Run) -> pd.DataFrame:
    """One row for each field in which a backend differs from eager."""
    rows = (
        (
            *(v.case_id, v.case, v.backend, v.emulated, d.call, d.field),
            *(str(d.kind), str(d.severity), d.expected, d.actual, d.note),
        )
        for v in ordered_verdicts(run, (v for v in run.verdicts.values() if v.diffs))
        for d in v.diffs
    )
    return table(_FIELDS, rows)


def by_status(run: Run) -> pd.DataFrame:
    def row(name: str) -> tuple[Any, ...]:
        label = backend_label(name, name in run.backends and run.backends[name].emulated)
        return label, run.executed[name], *(run.statuses[name, status] for status in Status)

    return table(" ".join(["backend executed", *Status]), map(row, backend_order(run)))


def of_own_code(run: Run) -> dict[str, pd.DataFrame]:
    """Those that the run has: `support` for a user's backend, and `changed` for a patch."""
    frames = {
        "support": table("backend by name cases executed refused diverged", support_rows(run)),
        "changed": table("function cases diverged", iter(reach_rows(run))),
    }
    return {name: frame for name, frame in frames.items() if len(frame)}


def abridged(run: Run) -> dict[str, pd.DataFrame]:
    """The same by their headings. Of the ops, only those that were refused most are left."""
    frames, found = of_own_code(run), {}
    if (support := frames.get("support")) is not None:
        ops = support[(support.by == "op") & (support.refused > 0)].nlargest(_MOST_OPS, "refused")
        found["Support"] = pd.concat([ops, support[support.by.isin(["dtype", "layout"])]])
    return found | ({"Changed functions": frames["changed"]} if "changed" in frames else {})


def skips(results: Iterable[Result]) -> pd.DataFrame:
    """The reasons for skipping, cut where they start to be about one case."""
    skipped = (row for row in results if row.status == Status.SKIPPED)
    counts = Counter((row.label, row.detail.split(" (")[0][:110]) for row in skipped)
    rows = sorted(((*key, n) for key, n in counts.items()), key=lambda row: (-row[2], row))
    return table("backend reason rows", rows)
